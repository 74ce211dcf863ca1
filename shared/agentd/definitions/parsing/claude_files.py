"""Claude Code's agent, command and skill files, which are written for other programs too.

What agentd does not know in them is a notice, unless ignoring it could lift a limit.
"""

import json
import re
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from agentd.definitions.parsing.entries import Entry
from agentd.definitions.parsing.problems import BadLine, Place, Problems, key_form
from agentd.definitions.parsing.schema import DESCRIPTIVE, CapabilityKeys, TaskKeys
from agentd.definitions.parsing.yaml_reader import parse_yaml

_GUARDS = re.compile(
    "hook|permission|allow|den(y|ied)|forbid|blocked|restrict|sandbox|readonly|approv|confirm"
    "|budget|(max|limit).*(cost|usd|spend)|(cost|usd|spend).*(max|limit)|(exclude|disable)d?tools"
)
_ORDINARY_WORDS = ("mode", "modes", "models", "module", "provides")  # close to keys by chance
_TOOL_KEYS = ("tools", "allowedtools", "disallowedtools")
_MODELS = {"default": "inherit", "opusplan": "opus"}
_READ_ONLY_AGENTS = ("explore", "plan")


def is_skill(file: Path) -> bool:
    return file.name.lower() == "skill.md"


def is_claude_file(file: Path) -> bool:
    """A checkout under `.claude/worktrees/` is a project like any other."""
    paths = (str(path).replace("/.claude/worktrees/", "/") for path in _spellings(file))
    return is_skill(file) or any(re.search(r"/\.(claude|agents)/", path) for path in paths)


def _spellings(file: Path) -> tuple[Path, Path]:
    return file.parent.resolve() / file.name, file.absolute()


def _known() -> set[str]:
    return {str(key_form(key)) for key in [*TaskKeys.spellings(), *CapabilityKeys.spellings()]}


def _is_descriptive(key: str) -> bool:
    return key_form(key) in map(key_form, DESCRIPTIVE)


def key_matters(key: str) -> bool:
    """Whether agentd knows the key, or it looks like a slip for one, or it guards something."""
    form = str(key_form(key))
    if form in _known() or _GUARDS.search(form):
        return True
    effective = [known for known in _known() if known != "name" and not _is_descriptive(known)]
    return form not in _ORDINARY_WORDS and bool(get_close_matches(form, effective, cutoff=0.8))


def tolerate(entries: list[Entry], place: Place) -> None:
    """Rewrites the entries that agentd can do without, or reads in another way."""
    ignored = []
    has_mode = any(key_form(entry.key) == "permissionmode" for entry in entries)
    for entry in (entry for entry in entries if entry.key):
        form, value = key_form(entry.key), _value_of(entry)
        if _is_descriptive(entry.key):
            if form not in ("description", "argumenthint"):  # those are prose in any file
                entry.rewrite("")
        elif form in ("agent", "mode") and str(value).lower() in _READ_ONLY_AGENTS and not has_mode:
            entry.rewrite("permissionMode: plan")
            has_mode = True
        elif not key_matters(entry.key) or _means_something_else(entry.key, value):
            ignored.append(entry.key)
            entry.rewrite("")
        elif (plain := _plain_value(entry.key, value)) != value or isinstance(value, _NotYaml):
            entry.rewrite(f"{entry.key}: {json.dumps(plain, ensure_ascii=False)}")
    if ignored:
        place.notice(f"ignored, since agentd has nothing like it: {', '.join(ignored)}")


class _NotYaml(str):
    """A value that YAML refuses, such as `*`. Claude Code takes it as text."""


def _value_of(entry: Entry) -> Any:
    problems = Problems()
    try:
        parsed = parse_yaml(entry.text, Place(Path(), problems))
    except BadLine:
        return entry.value if "\n" in entry.value else _NotYaml(entry.value)
    return next(iter(parsed.values())) if isinstance(parsed, dict) else entry.value


def _means_something_else(key: str, value: Any) -> bool:
    """Others use these keys for a list of skills, and for the names of servers set up elsewhere."""
    if key_form(key) == "capabilities" and isinstance(value, list):
        return not any(isinstance(item, dict) and any(map(key_matters, item)) for item in value)
    if key_form(key) == "mcpservers":
        return not isinstance(value, dict) and not _inline_servers(value)
    return value is None and key_form(key) == "model"


def _inline_servers(value: Any) -> dict[str, Any]:
    listed = value if isinstance(value, list) else []
    return {k: v for item in listed if isinstance(item, dict) for k, v in item.items()}


def _plain_value(key: str, value: Any) -> Any:
    """The value as agentd's own files give it."""
    form = key_form(key)
    if form == "model" and isinstance(value, str):
        return _MODELS.get(value.lower(), value.removeprefix("anthropic/").removesuffix("[1m]"))
    if form == "mcpservers" and isinstance(value, list):
        return _inline_servers(value)
    if form in _TOOL_KEYS and value is None:
        return []
    if form in _TOOL_KEYS and isinstance(value, _NotYaml):
        return re.sub(r"^\[(.*)\]$", r"\1", value)
    if form == "tools" and isinstance(value, dict):  # as in `read: true`
        switches = {name: str(setting).lower() for name, setting in value.items()}
        if set(switches.values()) <= {"true", "false"}:
            return [name for name, setting in switches.items() if setting == "true"]
    return value
