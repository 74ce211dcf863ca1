"""Reading a file into values that remember their lines."""

import re
from typing import Any

import yaml

from agentd.actors.limits import MAX_BYTES, TOO_LARGE
from agentd.definitions.parsing.problems import BadLine, KeyPath, Place, key_form
from agentd.definitions.parsing.schema import DESCRIPTIVE

MAX_DEPTH = 64
# Under these keys a value has a type of its own. Elsewhere it is text until its key gives it
# one, so that a step can be named `no`, `007` or `1.10`.
_DATA_KEYS = {"inputs", "with", "foreach", "outputschema", "calls"}
_DESCRIPTIVE = {key_form(key) for key in DESCRIPTIVE}
_NOT_A_COMMENT = re.compile(r"[ \t]+#\S+|[ \t]*\n[ \t]+#\d\S*")
_INTEGER = re.compile(r"-?(0|[1-9]\d{0,99})")
_FLOAT = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d{1,2})?")


def parse_yaml(text: str, place: Place, first_line: int = 1) -> Any:
    """Fills in `place.lines`, and reports duplicate keys. Raises BadLine."""
    try:
        _refuse_deep_nesting(text, first_line)
        node = yaml.compose(text, yaml.CSafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        line = min(line, text.rstrip().count("\n"))
        raise BadLine(_explain(error, text, line), line + first_line) from None
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n")
        raise BadLine("not valid YAML: it has a control character.", line + first_line) from None
    return node and _Builder(text, place, first_line).build(node, (), typed=False)


def _explain(error: yaml.MarkedYAMLError, text: str, number: int) -> str:
    before, line = ["", *text.split("\n")][number : number + 2]
    hint = "Check the indentation, and quote text that has a colon, a # or brackets."
    if re.match(r" *\t", line):
        hint = "Indent with spaces, not tabs."
    elif "\xa0" in before + line:
        hint = "There is a no-break space here. Type a plain one."
    elif line.startswith("```"):
        hint = "Remove the code fence."
    return f"not valid YAML: {error.problem}. {hint}"


def _refuse_deep_nesting(text: str, first_line: int) -> None:
    depth = 0
    for event in yaml.parse(text, yaml.CSafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > MAX_DEPTH and event.start_mark:
            raise BadLine(f"nested more than {MAX_DEPTH} deep.", event.start_mark.line + first_line)


def typed_scalar(text: str) -> Any:
    """YAML 1.2's types, less the spellings that would lose something: `007`, `no`."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) and len(text) < 100 else text


class _Builder:
    def __init__(self, text: str, place: Place, first_line: int) -> None:
        self._text = text
        self._place, self._first_line, self._room = place, first_line, MAX_BYTES

    def _line(self, node: yaml.Node) -> int:
        return node.start_mark.line + self._first_line

    def build(self, node: yaml.Node, path: KeyPath, *, typed: bool) -> Any:
        self._room -= 1 + (len(node.value) if isinstance(node, yaml.ScalarNode) else 0)
        if self._room < 0 or len(path) > MAX_DEPTH:
            raise BadLine(f"with its aliases expanded, this is {TOO_LARGE}.", self._line(node))
        if not typed:
            self._place.lines.setdefault(path, self._line(node))
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, (*path, i), typed=typed) for i, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, path, typed=typed)
        assert isinstance(node, yaml.ScalarNode)
        if typed or "env" in path or not set(path) & _DESCRIPTIVE:
            self._refuse_lost_text(node)
        if node.tag.endswith(":null"):
            return None
        if not typed or node.style:
            return node.value
        value = typed_scalar(node.value)
        # As a number, 3.10 would reach a prompt or a command as 3.1.
        lossy = isinstance(value, float) and repr(value) != node.value
        return node.value if lossy and not {"outputschema", "calls"} & set(path) else value

    def _refuse_lost_text(self, node: yaml.ScalarNode) -> None:
        """YAML takes a word that begins with # for a comment, and a leading !word for a tag."""
        if node.tag.startswith("!"):
            message = f'YAML drops "{node.tag}" from this value. Put the whole value in quotes.'
            self._place.report(message, self._line(node))
        elif node.style or not isinstance(typed_scalar(node.value), str):
            return
        elif cut := _NOT_A_COMMENT.match(self._text, node.end_mark.index):
            self._place.report(
                f'YAML cuts this value at "{cut[0].strip()}". Put the whole value in quotes,'
                " or put a space after the # if it begins a comment.",
                node.end_mark.line + self._first_line,
            )

    def _mapping(self, node: yaml.MappingNode, path: KeyPath, *, typed: bool) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key_node, value_node in node.value:
            if not isinstance(key_node, yaml.ScalarNode):
                raise BadLine(
                    "a key must be text. Quote a value that has braces.", self._line(key_node)
                )
            key, line = key_node.value, self._line(key_node)
            if key_node.tag.endswith(":merge"):
                bases = self.build(value_node, (*path, key), typed=typed)
                for base in bases if isinstance(bases, list) else [bases]:
                    if not isinstance(base, dict):
                        raise BadLine("<< merges only mappings.", line)
                    merged = base | merged
                continue
            if key in own:
                self._place.report(f'the key "{key}" is given twice. Remove one.', line)
            below = (*path, key_form(key))
            self._room -= len(key)
            self._place.lines.setdefault(below, line)
            is_data = below[-1] in _DATA_KEYS and path[-1:] != ("env",)
            own[key] = self.build(value_node, below, typed=typed or is_data)
        return merged | own
