"""The placeholders in the body of a Claude Code file. What is filled in is never read again."""

import re
import shlex
from dataclasses import dataclass, field
from typing import NamedTuple

from agentd.tools.commands.quoting import fill_command

FOLDER = "${CLAUDE_SKILL_DIR}"
# `$1.50` and `$100` are amounts.
ARGUMENT = re.compile(r"\$ARGUMENTS\[(\d{1,4})\]|\$ARGUMENTS|\$(\d\d?)(?!\w|[.,]\d)", re.ASCII)
_IN_PROSE = re.compile(f"{ARGUMENT.pattern}|{re.escape(FOLDER)}", re.ASCII)
_COMMAND_OR_CODE = re.compile(
    r"""^[ \t]*```![ \t]*\n (?P<block>[^`]+) ```
    | (?<![^\s(*:]) !` (?P<inline>[^`]+) `
    | (?<!`) (?P<ticks>``?) (?!`) [^\n]{1,500}? (?<!`) (?P=ticks) (?!`)""",
    re.MULTILINE | re.VERBOSE,
)
_MENTION = re.compile(r"(?<![^\s(*\"'\[])@([^\s`]+)")
_WORD = re.compile(r""""([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+)""")


class Command(NamedTuple):
    text: str


@dataclass
class Filled:
    """A body with its input in place. Its commands and files are left for a worker."""

    parts: list[str | Command] = field(default_factory=list)
    files: list[str] = field(default_factory=list)  # as `@file` names them; they may not exist

    @property
    def commands(self) -> list[str]:
        return [part.text for part in self.parts if isinstance(part, Command)]


def fill(body: str, given: str | list[str], folder: str) -> Filled:
    """The input is a line as a person types it, or its words.

    Raises a ValueError if it could not be put into one of the commands safely.
    """
    values, filled, position = _Values(given, folder), Filled(), 0

    def add_prose(text: str) -> None:
        filled.parts.append(values.in_prose(text))
        for mention in _MENTION.findall(text):
            path = values.in_prose(mention).rstrip(".,;:!?)]}>*\"'")
            if 0 < len(path) < 1024 and path not in filled.files:
                filled.files.append(path)

    for found in _COMMAND_OR_CODE.finditer(body):
        if command := found["block"] or found["inline"]:
            add_prose(body[position : found.start()])
            filled.parts.append(Command(values.in_command(command.strip())))
            position = found.end()
    add_prose(body[position:])
    if not values.all_are_placed():
        filled.parts.append(f"\n\n{values.given}")
    return filled


class _Values:
    def __init__(self, given: str | list[str], folder: str) -> None:
        if isinstance(given, str):
            self.given, self._words = given, ["".join(groups) for groups in _WORD.findall(given)]
        else:
            self.given, self._words = " ".join(given), given
        self._folder = folder
        self._placed: set[int | None] = set()  # None stands for the whole input

    def all_are_placed(self) -> bool:
        return None in self._placed or self._placed >= set(range(len(self._words)))

    def in_prose(self, text: str) -> str:
        return _IN_PROSE.sub(self._text_for, text)

    def in_command(self, command: str) -> str:
        # The folder is not input, so it may also name the program.
        command = command.replace(f'"{FOLDER}', f'{shlex.quote(self._folder)}"')
        command = command.replace(FOLDER, shlex.quote(self._folder))
        return fill_command(command, ARGUMENT, self._words_for)

    def _text_for(self, found: re.Match[str]) -> str:
        if found[0] == FOLDER:
            return self._folder
        words = self._words_for(found)
        if found[0] == "$ARGUMENTS":
            return self.given
        return words[0] if words else found[0]

    def _words_for(self, found: re.Match[str]) -> list[str]:
        index = None if found[0] == "$ARGUMENTS" else int(found[1] or found[2])
        self._placed.add(index)
        return self._words if index is None else self._words[index : index + 1]
