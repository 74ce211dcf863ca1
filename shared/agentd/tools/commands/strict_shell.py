"""Making a `shell` step stop at its first failing command, also inside a pipeline.

`set -e -o pipefail` alone would fail `git log | head -1`, and turn `if ls | grep -q x` false at
random. So each stage that writes to a pipe also gets a trap, which excuses a closed pipe.
"""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from agentd.tools.commands.syntax import nodes_of, parse_command

if TYPE_CHECKING:
    from tree_sitter import Node

# One line, so that line numbers stay those of the step. `read -t 0` on the writing end of a pipe
# succeeds only if its reader has gone.
_PRELUDE = (
    "set -Eeo pipefail; shopt -s inherit_errexit; "
    'trap \'{{ printf "%s\\0" "$LINENO ${{PIPESTATUS[*]}}" "$BASH_COMMAND" >&{log}; }}'
    " 2>/dev/null || :' ERR; "
    "agentd_stage() {{ local before=$?; trap 'exit 0' PIPE;"
    " trap '[ $? != 141 ] || exit 0' EXIT; return $before; }}; "
    "agentd_stage_before_head() {{ local before=$?; trap 'exit 0' PIPE;"
    " trap 'if [ $? = 141 ] || read -t 0 <&1; then exit 0; fi' EXIT; return $before; }}; "
)
_HEAD = re.compile(rb"(\S*/)?head\b")


def strict_script(command: str, log: int) -> str:
    """The script to give bash. It writes each failure to the descriptor `log`."""
    return _PRELUDE.format(log=log) + (_guard_stages(command) if "|" in command else command)


def failed_command(command: str, log: str) -> str | None:
    """The command that stopped the step, from what the script wrote to its log."""
    fields = log.split("\0")
    if len(fields) < 3:
        return None
    line, *statuses = fields[-3].split()
    if len(statuses) == 1:
        return fields[-2]
    lines = command.split("\n")  # bash names only one stage of a pipeline, so give the line
    return lines[min(int(line), len(lines)) - 1].strip()


def _guard_stages(command: str) -> str:
    source = command.encode()
    root = parse_command(source)
    if root.has_error:
        return command
    insertions = [insertion for pipe in _pipes(root) for insertion in _guard(pipe, source)]
    for position, text in sorted(insertions, key=lambda insertion: insertion[0], reverse=True):
        source = source[:position] + text + source[position:]
    return source.decode()


def _pipes(root: "Node") -> Iterator["Node"]:
    for node in nodes_of(root):
        if node.type == "pipeline":
            yield from (child for child in node.children if child.type in ("|", "|&"))


def _guard(pipe: "Node", source: bytes) -> Iterator[tuple[int, bytes]]:
    """What to insert around the stage that writes to this pipe."""
    stage = pipe.prev_sibling
    if not stage and pipe.parent and pipe.parent.parent:  # it follows the << of a here-document
        stage = pipe.parent.parent.parent
    # The grammar binds a redirection more loosely than bash does.
    while stage and stage.type in ("redirected_statement", "list", "pipeline", "negated_command"):
        inner = stage.child_by_field_name("body") if stage.type == "redirected_statement" else None
        if stage.type == "redirected_statement" and not inner:
            break
        stage = inner or stage.children[-1]
    if not stage or b"PIPESTATUS" in source[stage.start_byte : pipe.start_byte]:
        return
    start = stage.start_byte + len(_timing(source[stage.start_byte :]))
    later = _later_stages(pipe)
    before_head = any(_HEAD.match(source, node.start_byte) for node in later)
    # `&& :` lets the stage see the `$?` from before it, which is no new failure.
    yield start, b"{ agentd_stage%s && :; " % (b"_before_head" if before_head else b"")
    # Only a write after `head` has gone ends this `cat`, so a stage's own failure still counts.
    feeds_head = bool(later and _HEAD.match(source, later[0].start_byte))
    relay = b"2>&1 " if pipe.type == "|&" else b""
    yield pipe.start_byte, b"; } " + (relay + b"| { cat || :; } " if feeds_head else b"")


def _timing(stage: bytes) -> bytes:
    """`time` belongs to the whole pipeline."""
    found = re.match(rb"time\s+(-p\s+)?", stage)
    return found[0] if found else b""


def _later_stages(pipe: "Node") -> list["Node"]:
    stages: list[Node] = []
    node: Node | None = pipe
    while node and node.parent and node.parent.type in ("pipeline", "redirected_statement"):
        if node.parent.type == "pipeline":
            stages += (n for n in node.parent.named_children if n.start_byte >= node.end_byte)
        node = node.parent
    return [stage for stage in stages if stage.type != "comment"]
