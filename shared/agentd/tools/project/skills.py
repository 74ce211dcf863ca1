"""A project's skills. The model is told only what each is for, and reads the rest itself."""

import os
import re
from contextlib import suppress
from typing import NamedTuple

from agentd.errors import ToolError
from agentd.text import one_line
from agentd.tools.project.instructions import read_text
from agentd.tools.workspace import Workspace

FOLDERS = (".claude/skills", ".agents/skills")
_MOST_SKILLS = 200
_DESCRIPTION_CHARACTERS = 1024
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
# Many descriptions are no valid YAML: they have colons, or run over lines that are not indented.
_KEY = re.compile(r"^([\w-]+):(?=\s|$)", re.MULTILINE)


class Skill(NamedTuple):
    path: str  # the real one
    name: str
    description: str


def skills_in(workspace: Workspace) -> list[Skill]:
    """Of two with one name, the first counts. One that only a person may start is left out."""
    found: dict[str, Skill] = {}
    for folder in FOLDERS:
        for entry in _entries(workspace, folder):
            if not (file := read_text(workspace, f"{folder}/{entry}/SKILL.md")):
                continue
            real, text = file
            keys, body = _split(text)
            name = one_line(keys.get("name") or entry)[:64]
            description = keys.get("description") or one_line(body.strip().partition("\n\n")[0])
            if not keys.get("disable-model-invocation", "").lower().startswith(("true", "yes")):
                found.setdefault(name, Skill(real, name, description[:_DESCRIPTION_CHARACTERS]))
    return list(found.values())[:_MOST_SKILLS]


def _entries(workspace: Workspace, folder: str) -> list[str]:
    with suppress(ToolError, OSError), workspace.open_folder(workspace.resolve(folder)) as opened:
        return sorted(entry.name for entry in os.scandir(opened))
    return []


def _split(text: str) -> tuple[dict[str, str], str]:
    """The front matter's values, each as one line of text, and the body."""
    if not (front := _FRONT_MATTER.match(text)):
        return {}, text
    _, *parts = _KEY.split(front[1])
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return {key.lower(): _plain(value) for key, value in reversed([*pairs])}, text[front.end() :]


def _plain(value: str) -> str:
    text = one_line(re.sub(r"\A\s*[|>][+-]?\s", "", value))
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "\"'"
    return text[1:-1] if is_quoted else text
