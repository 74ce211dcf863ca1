"""Front matter cut into its top-level keys. People write more in it than YAML takes."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from agentd.definitions.parsing.problems import key_form

_KEY = re.compile(r"""["']?(\w[\w.-]*)["']?[ \t]*:(?!//)""")
EXAMPLE = re.compile(r"<example>(?:(?!<example>).)*?</example>", re.DOTALL)


@dataclass
class Entry:
    key: str  # empty for whatever comes before the first key
    lines: list[str]

    @property
    def text(self) -> str:
        return "\n".join(self.lines)

    @property
    def value(self) -> str:
        return self.text.partition(":")[2].strip()

    def rewrite(self, text: str) -> None:
        """With one line in its place, so that the other keys keep their line numbers."""
        self.lines = [text, *[""] * (len(self.lines) - 1)]


def split_entries(block: str, matters: Callable[[str], bool]) -> list[Entry]:
    """A description runs on over unindented prose, in which only a key that `matters` ends it."""
    entries, in_prose = [Entry("", [])], False
    in_examples = EXAMPLE.sub(lambda found: re.sub("[^\n]+", "<", found[0]), block).split("\n")
    for number, line in enumerate(block.split("\n")):
        is_description = key_form(entries[-1].key) == "description"
        found = _KEY.match(in_examples[number] if is_description else line)
        if found and (not in_prose or matters(found[1])):
            entries.append(Entry(found[1], [line]))
            in_prose = False
        else:
            entries[-1].lines.append(line)
            in_prose |= is_description and bool(re.match(r"[^\s#]", line))
    return [entry for entry in entries if entry.lines]
