"""Making a folder so large that its private copies are overlays."""

import pytest

from agentd.tools.sandbox.overlay_mount import can_mount_overlays


def enlarge(folder):
    """Adds files that git, glob and grep pass over."""
    if not can_mount_overlays(folder.root, str(folder.path)):
        pytest.skip("this machine cannot mount overlays")
    folder.write(".filler/.gitignore", "*\n")
    for number in range(500):
        folder.write(f".filler/{number}", "")


def layers(folder):
    return list(folder.root.glob("**/stores/*/layers/*"))


def files_in_copies(folder):
    """How many the folders of the private copies hold now."""
    return sum(path.is_file() for path in folder.root.glob("**/copies/folders/**/*"))
