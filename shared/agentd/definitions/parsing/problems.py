"""The mistakes found in files, each with its place, collected to be reported at once."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from agentd.errors import AgentdError
from agentd.text import one_line

KeyPath = tuple[str | int, ...]


class BadLine(Exception):
    """A mistake after which a file cannot be read any further."""

    def __init__(self, message: str, line: int) -> None:
        self.message, self.line = message, line


def key_form(key: str | int) -> str | int:
    """Keys match whatever their letter case, hyphens and underscores."""
    return re.sub("[-_]", "", key.lower()) if isinstance(key, str) else key


class Problems:
    """Every mistake in a file and in the files it names, to be reported at once."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, int, str], None] = {}
        self.notices: dict[str, None] = {}  # of what is odd, but no mistake

    def add(self, file: str, line: int, message: str) -> None:
        self._found[file, line, one_line(message)[:500]] = None

    def raise_any(self) -> None:
        if self._found:
            files = list(dict.fromkeys(file for file, _, _ in self._found))
            found = sorted(self._found, key=lambda p: (files.index(p[0]), p[1]))
            lines = [f"{file}:{line}: {message}" for file, line, message in found[:100]]
            if len(found) > 100:
                lines.append("(and more)")
            raise AgentdError("\n".join(lines))


@dataclass(frozen=True)
class Place:
    """A key or value in a file, at which a mistake can be reported."""

    file: Path
    problems: Problems
    lines: dict[KeyPath, int] = field(default_factory=dict)
    path: KeyPath = ()

    def at(self, *keys: str | int) -> "Place":
        return Place(self.file, self.problems, self.lines, (*self.path, *keys))

    def report(self, message: str, line: int | None = None) -> None:
        path = tuple(map(key_form, self.path))
        known = (self.lines.get(path[:length]) for length in range(len(path), -1, -1))
        self.problems.add(str(self.file), line or next(filter(None, known), 1), message)

    def notice(self, message: str) -> None:
        self.problems.notices[one_line(f"{self.file}: {message}")] = None

    def beside(self, name: str) -> Path:
        return Path(os.path.normpath(self.file.parent / name))
