"""Finding lines in files. The `regex` module lets a pattern time out, as `re` does not."""

import itertools
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import regex

from agentd.errors import ToolError
from agentd.tools.documents.plain_text import is_binary
from agentd.tools.file_access import read_file, read_granted, read_start
from agentd.tools.search.limits import MOST_LINES, PATTERN_SECONDS, in_time, listing
from agentd.tools.search.names import name_filter
from agentd.tools.search.walk import Found, Walk

if TYPE_CHECKING:
    from agentd.tools.builtin.search import Grep

LINE_CHARACTERS = 400
_START_BYTES = 16 * 1024
_MOST_NAMED = 5  # files that are not UTF-8
_LINE_END = regex.compile(r"(?<!\^)\\n")  # as a pattern names it, other than in [^\n]


class _Hit(NamedTuple):
    line: int  # from 1
    column: int  # from 0


class LineSearch:
    def __init__(self, walk: Walk, call: "Grep") -> None:
        self._walk, self._call = walk, call
        self._top = walk.real_path(call.path)
        self._not_utf8: list[Found] = []
        self._has_searched = False
        self._may_span_lines = "\n" in call.pattern or bool(_LINE_END.search(call.pattern))
        flags = regex.MULTILINE | (regex.IGNORECASE if call.ignore_case else 0)
        try:
            self._pattern = regex.compile(call.pattern, flags)
        except (regex.error, RecursionError) as error:
            raise ToolError(
                f"The pattern is not a regular expression: {error}. Escape ( [ . * + ? with \\."
            ) from None

    def report(self) -> str:
        try:
            found = listing(self._lines()) or self._why_nothing()
        except FileNotFoundError:
            advice = "`path` names one file or folder, and `glob` takes a pattern."
            raise ToolError(f"{self._call.path} does not exist. {advice}") from None
        if not (not_utf8 := [file.path for file in self._not_utf8 if not file.is_ignored()]):
            return found
        named = ", ".join(not_utf8[:_MOST_NAMED])
        if (more := len(not_utf8) - _MOST_NAMED) > 0:
            named += f" and {more:,} more"
        return f"{found}\n[Not UTF-8, so matches may be missed: {named}]"

    def _why_nothing(self) -> str:
        if self._call.glob and not self._has_searched:
            return "No file matches the glob, apart from any that git ignores."
        return "No line matches, apart from any in files that git ignores."

    def _lines(self) -> Iterator[str]:
        call, files = self._call, in_time(self._walk.files(self._top))
        if call.glob:
            is_chosen = name_filter(call.glob, self._top)
            files = (file for file in files if is_chosen(file.path))
        for file in files:
            text, self._has_searched = self._text(file), True
            if not self._search(text, 0, len(text)) or file.is_ignored():
                continue
            hits = self._hits(text)
            if call.output == "lines":
                yield from _with_context(file.path, text, hits, call.context)
            elif call.output == "files" and next(hits, None):
                yield file.path
            elif count := sum(1 for _ in hits):
                yield f"{file.path}:{count}"

    def _text(self, file: Found) -> str:
        """Empty for a file that is not to be searched."""
        try:
            data = self._content(file)
        except (OSError, ToolError):
            if file.path == self._top:
                raise
            return ""
        if is_binary(data):
            if file.path == self._top or data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
                self._not_utf8.append(file)
            return ""
        try:
            text = data.decode()
        except UnicodeDecodeError:
            self._not_utf8.append(file)
            text = data.decode(errors="replace")
        text = text.removeprefix("\ufeff")
        return text.replace("\r\n", "\n") if "\r" in text else text

    def _content(self, file: Found) -> bytes:
        """Of a large file that is binary or ignored, only the start is read."""
        workspace = self._walk.workspace
        if file.real in workspace.boundaries:
            return read_granted(workspace, file.real)
        start = read_start(file.name, file.folder, _START_BYTES)
        if len(start) < _START_BYTES or is_binary(start):
            return start
        return b"" if file.is_ignored() else read_file(file.name, file.folder)[0]

    def _hits(self, text: str) -> Iterator[_Hit]:
        """The first match on each line."""
        position, number = 0, 1
        while position < len(text):
            match = self._search(text, position, len(text))
            if not match or (match.start() == len(text) and text.endswith("\n")):
                return
            start = text.rfind("\n", 0, match.start()) + 1
            number += text.count("\n", position, start)
            end = found if (found := text.find("\n", match.start())) >= 0 else len(text)
            if match.end() > end and not self._may_span_lines:  # \s and [^x] take line ends too
                match = self._search(text, start, end)
            if match:
                yield _Hit(number, match.start() - start)
            position, number = end + 1, number + 1

    def _search(self, text: str, start: int, end: int) -> regex.Match[str] | None:
        return self._pattern.search(text, start, end, concurrent=True, timeout=PATTERN_SECONDS)


def _with_context(path: str, text: str, hits: Iterator[_Hit], context: int) -> Iterator[str]:
    """As grep prints them: a match as path:1:text, and a line around it as path-2-text."""
    columns = dict(itertools.islice(hits, MOST_LINES + 1))
    lines = text.removesuffix("\n").split("\n", max(columns, default=0) + context)
    last_shown = 0
    for hit in columns:
        first, last = max(hit - context, last_shown + 1), min(hit + context, len(lines))
        if context and last_shown and first > last_shown + 1:
            yield "--"
        for number in range(first, last + 1):
            mark = ":" if number in columns else "-"
            yield f"{path}{mark}{number}{mark}{_around(lines[number - 1], columns.get(number, 0))}"
        last_shown = last


def _around(line: str, column: int) -> str:
    if len(line) <= LINE_CHARACTERS:
        return line
    start = max(0, column - LINE_CHARACTERS // 2)
    stop = start + LINE_CHARACTERS
    return f"{'…' if start else ''}{line[start:stop]}{'…' if stop < len(line) else ''}"
