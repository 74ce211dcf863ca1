"""AGENTS.md and CLAUDE.md, with the files that they import."""

import posixpath
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Collection, Iterator
from typing import NamedTuple

from agentd.actors.grants import Access
from agentd.errors import ToolError
from agentd.protection.survey import join, lineage
from agentd.text import well_formed
from agentd.tools.documents.plain_text import is_binary
from agentd.tools.file_access import read_granted
from agentd.tools.workspace import Workspace

NAMES = ("AGENTS.md", "CLAUDE.md")
MOST_CHARACTERS = 100_000  # of all that one folder's instructions bring
TOO_LONG = "[This file is too long to be given here. Read it yourself.]"
_UTF16 = "[This file is UTF-16, which cannot be read. Say in your result that it has to be UTF-8.]"
_MOST_FILES = 100
_DEEPEST_IMPORT = 5
_OF_OTHER_PROJECTS = {"node_modules", "site-packages"}
_CODE = re.compile(r"^[ \t]*(```|~~~).*?(^[ \t]*\1|\Z)|`[^`\n]*`", re.MULTILINE | re.DOTALL)
_IMPORT = re.compile(r"(?<![^\s(*])@(\S+)")


class Instructions(NamedTuple):
    path: str  # the real one
    text: str
    imported_by: tuple[str, ...]  # the whole chain


def instructions_in(workspace: Workspace, folder: str) -> list[Instructions]:
    """Each file comes once, also where CLAUDE.md is a link to AGENTS.md, or imports it."""
    found: dict[str, Instructions] = {}
    due: list[tuple[str, tuple[str, ...]]] = [(join(folder, name), ()) for name in NAMES]
    room = MOST_CHARACTERS
    for path, importers in due:
        if len(found) == _MOST_FILES:
            break
        if not (file := read_text(workspace, path, unless=found)):
            continue
        real, text = file
        text = text if len(text) <= room else TOO_LONG
        found[real], room = Instructions(real, text, importers), room - len(text)
        if len(importers) < _DEEPEST_IMPORT:
            due += [(imported, (*importers, real)) for imported in _imports(real, text)]
    return list(found.values())


def instructions_beside(workspace: Workspace, real: str, known: Collection[str]) -> dict[str, str]:
    """The texts, by path, for the subfolders in which a file lies, less those that are known."""
    texts: dict[str, str] = {}
    for folder in reversed(list(lineage(real))[1:-1]):
        if posixpath.basename(folder) in _OF_OTHER_PROJECTS:
            break
        texts |= {file.path: file.text for file in instructions_in(workspace, folder)}
    return {path: text for path, text in texts.items() if path not in (real, *known, *NAMES)}


def read_text(
    workspace: Workspace, path: str, unless: Collection[str] = ()
) -> tuple[str, str] | None:
    """The real path and the text of a file, if the actor may read it and it has any."""
    try:
        real = workspace.check(path, Access.READ)
        data = b"" if real in unless or well_formed(real) != real else read_granted(workspace, real)
    except (ToolError, OSError):
        return None
    if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):  # as Windows PowerShell writes files
        return real, _UTF16
    text = "" if is_binary(data) else data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    return (real, text.strip()) if text.strip() else None


def _imports(importer: str, text: str) -> Iterator[str]:
    """An `@path` in code is no import. A path is relative to the file that has it."""
    for path in dict.fromkeys(_IMPORT.findall(_CODE.sub("", text))):
        yield posixpath.join(posixpath.dirname(importer), path.rstrip(".,;:!?)*\"'"))
