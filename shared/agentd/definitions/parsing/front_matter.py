"""A task file: Markdown, with optional YAML front matter."""

import re
from difflib import get_close_matches

from agentd.definitions.parsing.problems import Place, Problems, key_form
from agentd.definitions.parsing.schema import CapabilityKeys, TaskKeys
from agentd.definitions.parsing.validation import validate
from agentd.definitions.parsing.yaml_reader import BadYaml, parse_yaml

_OPENING = re.compile(r"\s*^[ \t]*---[ \t]*\n", re.MULTILINE)
_CLOSING = re.compile(r"^(---|\.\.\.)[ \t]*$\n?", re.MULTILINE)
_KEY = re.compile(r"""^[ \t{]*["']?([\w-]+)["']?[ \t]*[:=]""", re.MULTILINE)
_MISTYPED = re.compile(r"^([a-z_-]+)( [^=]*$|:\S)", re.MULTILINE)
_STRAY = re.compile(
    r"^(tools|allowed-tools|disallowedTools|permissionMode|capabilities|max_cost_cents|approve|steps):",
    re.MULTILINE,
)
# These are plain text, colons and brackets included, down to the next line that is not indented.
_PROSE = re.compile(r"^(description|argument-hint):.*(\n+[ \t].*)*", re.MULTILINE | re.IGNORECASE)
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


def _without_prose(match: re.Match[str]) -> str:
    first, _, rest = match[0].partition("\n")
    is_block = first.partition(":")[2].strip()[:1] in ("|", ">")
    if not is_block and _has_known_key(rest, _INDENTED_KEY):
        return f"{match[1]}: x\n{rest}"  # a key indented by mistake must not vanish in it
    return f"{match[1]}:" + "\n" * match[0].count("\n")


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
        yaml_text = _PROSE.sub(_without_prose, block)
        if not meant and not isinstance(parse_yaml(yaml_text, Place(place.file, Problems())), dict):
            return no_keys, text
        given = parse_yaml(yaml_text, place, first_line)
    except BadYaml as error:
        if not meant:
            return no_keys, text
        place.report(error.message, error.line)
        return no_keys, text[closing.end() :]
    return validate(TaskKeys, given, place), text[closing.end() :]
