"""Making a folder so large that its private copies are overlays."""

import subprocess

import pytest

_MOUNT = "unshare -Urm mount -t overlay -o userxattr,lowerdir=l,upperdir=u,workdir=w overlay u"


def enlarge(folder):
    """Adds files that git, glob and grep pass over."""
    trial = f"mkdir l u w && {_MOUNT}; status=$?; chmod -R u+rwx w; rm -r l u w; exit $status"
    if subprocess.run(trial, shell=True, cwd=folder.root, capture_output=True).returncode:
        pytest.skip("this machine cannot mount overlays")
    folder.write(".filler/.gitignore", "*\n")
    for number in range(500):
        folder.write(f".filler/{number}", "")


def were_used(folder):
    return any(folder.root.glob("**/stores/*/.layers"))


def layers(folder):
    return list(folder.root.glob("**/stores/*/.layers/*"))


def files_in_copies(folder):
    """How many the folders of the private copies hold now."""
    return sum(path.is_file() for path in folder.root.glob("**/copies/folders/**/*"))
