"""Whether a command is one that a file allows with patterns such as `Bash(git status:*)`."""

import re
import shlex
from collections.abc import Sequence
from fnmatch import fnmatchcase

from agentd.tools.commands.syntax import nodes_of, parse_command

# Plain commands with literal words, joined by these operators. Anything else is not matched.
_PLAIN = {
    *("program", "list", "pipeline", "command", "command_name", "&&", "||", ";", "|"),
    *("word", "number", "concatenation", "raw_string", "string", "string_content", '"'),
}
_QUOTED = re.compile(r"""'[^']*'|"(?:[^"\\$`]|\\[^\n])*\"""")
# Outside quotes, bash and the parser might read these differently.
_SPECIAL = re.compile(r"""[$`\\'"<>()#]|[^\S \t\n]|[\x00-\x08]""")
_GAP = "\0"  # between words, so that one word with a space in it does not pass for two


def is_allowed(command: str, pattern_lists: Sequence[Sequence[str]]) -> bool:
    """Every part of the command has to match some pattern of every list."""
    parts = _parts(command) if pattern_lists else []
    return bool(parts) and all(
        any(_matches(words, pattern) for pattern in patterns)
        for patterns in pattern_lists
        for words in parts
    )


def _parts(command: str) -> list[list[str]]:
    """The words of each simple command, or nothing if there is more to it than those."""
    if _SPECIAL.search(_QUOTED.sub("", command)):
        return []
    root = parse_command(command.encode())
    nodes = list(nodes_of(root))
    if root.has_error or any(node.type not in _PLAIN for node in nodes):
        return []
    texts = [(node.text or b"").decode() for node in nodes if node.type == "command"]
    if any(re.search("[\n;&|]", _QUOTED.sub("", text)) for text in texts):
        return []
    return [shlex.split(text) for text in texts]


def _matches(words: list[str], pattern: str) -> bool:
    """`git diff:*` and `git diff *` take any further words, and `*` is otherwise any text."""
    stem = re.sub(r"[: ]\*$", "", pattern)
    try:
        wanted = _GAP.join(shlex.split(stem))
    except ValueError:
        return False
    wanted = re.sub(r"[?[]", r"[\g<0>]", wanted)
    endings = [""] if stem == pattern else ["", f"{_GAP}*"]
    if pattern.endswith(":*"):  # as in `npm run test:*` and `./scripts/:*`
        endings.append("*" if stem.endswith(("/", "=")) else ":*")
    return any(fnmatchcase(_GAP.join(words), wanted + ending) for ending in endings)
