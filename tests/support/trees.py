"""Random trees of files, random commands that change them, and a picture of a tree to compare."""

import os
import shlex
import stat
import subprocess

NAMES = [
    "a.txt",
    "b c",
    "é.md",
    "-n",
    "*",
    "new\nline",
    '"q"',
    "\udcff",
    "x.log",
    "git~1",
    "run.sh",
]
FOLDERS = ["src", "d e", "data", "src/deep", "lib", "empty"]
CONTENTS = [b"", b"one\r\ntwo\r\n", b"$Id$\nmixed\r\nends\n", b"\0\1\xff", b"no line end"]
MODES = [0o644, 0o755, 0o600, 0o664, 0o444, 0o700]


def picture(top):
    """Each path with its mode and content, apart from agentd's and git's own folders."""
    found = {}
    for folder, folders, files in os.walk(top):
        folders[:] = [name for name in folders if name != "_"]
        for name in folders + files:
            path = os.path.join(folder, name)  # noqa: PTH118 (names need not be UTF-8)
            mode = os.lstat(path).st_mode
            content = os.readlink(path) if stat.S_ISLNK(mode) else None  # noqa: PTH115
            if stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    content = file.read()
            found[os.path.relpath(path, top)] = (oct(mode), content)
    return found


def plant(folder, dice):
    for name in FOLDERS:
        (folder.path / name).mkdir(exist_ok=True)
    for _ in range(25):
        path = folder.path / dice.choice([".", *FOLDERS[:-1]]) / dice.choice(NAMES)
        path.unlink(missing_ok=True)
        if dice.random() < 0.15:
            path.symlink_to(dice.choice(["a.txt", "../src", "nowhere"]))
        else:
            path.write_bytes(dice.choice(CONTENTS) * dice.randint(1, 9))
            path.chmod(dice.choice(MODES))
    folder.write(".gitignore", "*.log\ndata/\n")
    folder.write(".gitattributes", "* text=auto ident\n")
    folder.write("src/deep/.env", "SECRET")
    for top in dice.sample([".", "lib"], dice.randint(0, 2)):
        for arguments in (["init", "-q"], ["add", "--ignore-errors", "--", ".", ":!*.env"]):
            subprocess.run(["git", *arguments], cwd=folder.path / top, capture_output=True)


def mischief(dice):
    """A command of several careless changes."""

    def anywhere():
        name = dice.choice([name for name in NAMES if name != "\udcff"])
        return dice.choice([*FOLDERS, "moved", f"{dice.choice(['.', *FOLDERS])}/{name}"])

    forms = [
        "rm -rf -- {0}",
        "echo more >> {0}",
        "printf 'x\\r\\n' > {0}",
        "mv -T -- {0} {1}",
        "chmod 750 -- {0}",
        "ln -sfnT -- nowhere {0}",
        "rm -rf -- {0}; mkdir -p -- {0}/in; echo x > {0}/in/f",
        "rm -rf -- {0}; echo file > {0}",
        "touch -- {0}/CACHEDIR.TAG",
        "find src -type f -delete",
    ]
    steps = (dice.choice(forms).format(*(shlex.quote(anywhere()) for _ in "01")) for _ in range(5))
    return "; ".join(steps)
