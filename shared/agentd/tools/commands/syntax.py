"""A command as a syntax tree."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node


def parse_command(source: bytes) -> "Node":
    import tree_sitter_bash  # most commands are never parsed
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_bash.language())).parse(source).root_node


def nodes_of(root: "Node") -> Iterator["Node"]:
    due = [root]
    while due:
        node = due.pop()
        due += node.children
        yield node
