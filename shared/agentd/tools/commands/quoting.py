"""Putting input into a command so that it stays words, whatever quotes stand around its place."""

import re
import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING

from agentd.tools.commands.syntax import parse_command

if TYPE_CHECKING:
    from tree_sitter import Node

# In these, bash evaluates even a quoted word, or takes quotes for text.
_UNSAFE = {"heredoc_redirect", "arithmetic_expansion", "subscript", "expansion", "array"}
_UNSAFE |= {"c_style_for_statement", "declaration_command", "unset_command"}
_EVALUATES = re.compile(
    rb"""\(\( | \[\[.*\s-(eq|ne|lt|le|gt|ge)\s | (\[\[?|test|printf)(\s.*)?\s-v\s
    | (eval|let|trap|read)\s | (.*[\s/])?(ba|da|z)?sh\s+(-\S+\s+)*-\w*c\s""",
    re.DOTALL | re.VERBOSE,
)
_HAS_ITS_OWN_FIELDS = re.compile(rb"(\S*/)?([gmn]?awk|perl)\s")
_QUOTES = {"word": "", "string_content": '"', "raw_string": "'"}


def fill_command(
    command: str, placeholder: re.Pattern[str], words_for: Callable[[re.Match[str]], list[str]]
) -> str:
    """Raises a ValueError if a placeholder stands where a word could become a command."""
    if not placeholder.search(command):
        return command
    # A word of the same length keeps the positions, and the parser says where each one stands.
    root = parse_command(placeholder.sub(lambda found: "x" * len(found[0]), command).encode())

    def fill(found: re.Match[str]) -> str:
        start = len(command[: found.start()].encode())
        node = root.descendant_for_byte_range(start, start + len(found[0]))
        if node and found[0][1].isdigit() and _is_in_a_program(node):
            return found[0]
        is_escaped = command[: found.start()].endswith(("\\", "$"))
        if not node or root.has_error or is_escaped or not _is_an_argument(node):
            raise ValueError(
                f"{found[0]} cannot be quoted safely where it stands in `{command}`."
                " Use it as an argument of a command."
            )
        quote, words = _QUOTES[node.type], words_for(found)
        return f"{quote}{shlex.quote(' '.join(words))}{quote}" if quote else _quoted(words)

    return placeholder.sub(fill, command)


def _quoted(words: list[str]) -> str:
    """Always in quotes, so that no word joins the text beside it to form a name or a number."""
    return " ".join("'" + word.replace("'", "'\"'\"'") + "'" for word in words)


def _is_in_a_program(node: "Node") -> bool:
    """The `$1` of `awk '{print $1}'` is awk's own."""
    is_quoted = node.type == "raw_string" and node.parent is not None
    return bool(is_quoted and node.parent and _HAS_ITS_OWN_FIELDS.match(node.parent.text or b""))


def _is_an_argument(node: "Node") -> bool:
    if node.type not in _QUOTES:
        return False
    above = node.parent
    while above:
        is_command = above.type in ("test_command", "compound_statement", "command")
        if above.type in _UNSAFE or (is_command and _EVALUATES.match(above.text or b"")):
            return False
        if above.type == "command_name":
            return False
        above = above.parent
    return True
