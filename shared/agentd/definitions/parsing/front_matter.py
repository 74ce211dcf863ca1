"""A task file: Markdown, with optional YAML front matter."""

import re
from difflib import get_close_matches

from agentd.definitions.parsing.claude_files import is_claude_file, key_matters, tolerate
from agentd.definitions.parsing.entries import EXAMPLE, Entry, split_entries
from agentd.definitions.parsing.problems import BadLine, Place, Problems, key_form
from agentd.definitions.parsing.schema import CapabilityKeys, TaskKeys
from agentd.definitions.parsing.validation import validate
from agentd.definitions.parsing.yaml_reader import parse_yaml

_OPENING = re.compile(r"\s*^[ \t]*---[ \t]*\n", re.MULTILINE)
_CLOSING = re.compile(r"^(---|\.\.\.)[ \t]*$\n?", re.MULTILINE)
_KEY = re.compile(r"""^[ \t{]*["']?([\w-]+)["']?[ \t]*[:=]""", re.MULTILINE)
_MISTYPED = re.compile(r"^([a-z_-]+)( [^=]*$|:\S)", re.MULTILINE)
_STRAY = re.compile(
    r"^(tools|allowed-tools|disallowedTools|permissionMode|capabilities|max_cost_cents|approve|steps):",
    re.MULTILINE,
)
_PROSE = ("description", "argumenthint")  # these are plain text, colons and brackets included
_LIMIT_WITHOUT_A_COLON = re.compile(
    r"^(tools|allowed-tools|disallowedTools|permissionMode|max_\w+|cost_limit)\b", re.MULTILINE
)
_INDENTED_KEY = re.compile(r"^[ \t]+([\w-]+):", re.MULTILINE)


def _has_known_key(text: str, pattern: re.Pattern[str] = _KEY) -> bool:
    known = {key_form(key) for key in [*TaskKeys.spellings(), *CapabilityKeys.spellings()]}
    return any(key_form(key) in known for key in pattern.findall(text))


def _has_mistyped_key(block: str) -> bool:
    """`tools read` and `max_cost_cent:10` are no mappings, but they are not prose either."""
    known = list(TaskKeys.spellings())
    return any(
        word in known or (rest[0] == ":" and get_close_matches(word, known, cutoff=0.85))
        for word, rest in _MISTYPED.findall(block[:2000])
    )


def _refuse_stray_keys(text: str, place: Place) -> None:
    """Limits that would be read as part of the task, and so not hold."""
    top = "\n".join(text.partition("```")[0].split("\n", 30)[:30])
    if not (found := _STRAY.search(top)):
        return
    line = top.count("\n", 0, found.start()) + 1
    if found[1] == "steps":
        if place.file.suffix.lower() not in (".md", ".markdown"):
            place.report("this looks like a workflow. End its name in .yaml.", line)
    elif re.search(r"^[-–—]{2,}[ \t]*$", top[found.end() :], re.MULTILINE):  # noqa: RUF001
        place.report(
            "this looks like front matter, which has to come first, between two lines of ---."
            " If it is part of the task, put it in a code fence.",
            line,
        )


def _without_prose(entry: Entry) -> None:
    """A key that is indented or mistyped by mistake must not vanish in it, so YAML gets that."""
    rest = "\n".join(entry.lines[1:])
    outside_examples = EXAMPLE.sub("", rest)
    is_block = entry.value[:1] in ("|", ">")
    has_a_key = not is_block and _has_known_key(outside_examples, _INDENTED_KEY)
    if has_a_key or _LIMIT_WITHOUT_A_COLON.search(outside_examples):
        entry.lines[0] = f"{entry.key}: [x]"
    else:
        entry.rewrite(f"{entry.key}:")


def _as_yaml(block: str, place: Place) -> str:
    entries = split_entries(block, key_matters)
    for entry in (entry for entry in entries if key_form(entry.key) in _PROSE):
        _without_prose(entry)
    if is_claude_file(place.file):
        tolerate(entries, place)
    return "\n".join(entry.text for entry in entries)


def split_task(text: str, place: Place) -> tuple[TaskKeys, str]:
    """The front matter's keys, and the body."""
    keys, body = _split(text, place)
    if not body.strip():
        place.report("the task is empty. Write what the actor should do.", text.count("\n") or 1)
    return keys, re.sub(r"\A\s*\n", "", body).rstrip()


def _split(text: str, place: Place) -> tuple[TaskKeys, str]:
    no_keys = TaskKeys.model_construct()
    if not (opening := _OPENING.match(text)):
        _refuse_stray_keys(text, place)
        return no_keys, text
    first_line = opening[0].count("\n") + 1
    closing = _CLOSING.search(text, opening.end())
    block = text[opening.end() : closing.start() if closing else None]
    meant = _has_known_key(block) or _has_mistyped_key(block)
    if not closing:
        if meant:
            place.report(
                "this front matter never ends. Close it with a line of ---.", first_line - 1
            )
        return no_keys, text
    try:
        if not meant and not isinstance(parse_yaml(block, Place(place.file, Problems())), dict):
            return no_keys, text
        given = parse_yaml(_as_yaml(block, place), place, first_line)
    except BadLine as error:
        if not meant:
            return no_keys, text
        place.report(error.message, error.line)
        return no_keys, text[closing.end() :]
    return validate(TaskKeys, {} if given is None else given, place), text[closing.end() :]
