"""Events and states in words. All text from models and files passes through `one_line` here."""

import re
import shlex
from collections.abc import Iterator
from datetime import UTC, datetime

from agentd.actors import events
from agentd.actors.events import Event
from agentd.actors.money import usd
from agentd.actors.outcome import Outcome
from agentd.actors.tool_names import ACTOR_TOOLS
from agentd.text import as_text, one_line, printable
from agentd_watcher.node import Node
from agentd_watcher.tree import FeedEvent, Tree

_COLOUR_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_MOST_FILES = 20
_MOST_QUESTIONS = 10
_WAITING = {
    "message": "waits for a message",
    "money": "waits for budget",
    "cost_limit": "out of money",
    "rate_limit": "rate limited",
    "batch": "waits for its batch",
    "retry": "will retry",
    "cache": "waits for the cache",
    "runner": "waits for a runner",
    "function": "waits for the program that serves",
    "program": "waits for its program",
    "slot": "waits for a command slot",
    "merge": "waits to merge",
    "answer": "waits for a person",
    "approval": "needs approval:",
    "api": "API error:",
    "mcp": "MCP server down:",
}


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    seconds = max(seconds, 0)
    minutes, hours = int(seconds // 60), int(seconds // 3600)
    if not minutes:
        return f"{seconds:.1f}s"
    if not hours:
        return f"{minutes}m{int(seconds) % 60:02}s"
    return f"{hours}h{minutes % 60:02}m" if hours < 100 else f"{hours // 24}d"


def elapsed(tree: Tree, node: Node) -> str:
    """The root's time is the whole run's."""
    until = node.ended if node is not tree.root else None
    until = until or (tree.last_timestamp if tree.status != "running" else None)
    end = datetime.fromisoformat(until) if until else datetime.now(UTC)
    return duration((end - datetime.fromisoformat(node.began)).total_seconds())


def busy_for(node: Node) -> str:
    """How long it has been at what it does now."""
    since = datetime.fromisoformat(node.phases[-1].since)
    return duration((datetime.now(UTC) - since).total_seconds())


def without_colours(output: str) -> str:
    return _COLOUR_CODES.sub("", output)


def last_words(tail: str) -> str:
    """The last line of text that is being written."""
    lines = without_colours(tail).splitlines()
    return one_line(next((line for line in reversed(lines) if line.strip()), ""))


def totals(tree: Tree) -> str:
    if not (root := tree.root):
        return ""
    parts = [usd(root.cost) + (" (scripted model)" if tree.scripted else "")]
    if root.unconfirmed:
        parts.append(f"{usd(root.unconfirmed)} unconfirmed")
    if not tree.scripted:
        parts.append(f"cache saved {usd(max(tree.cache_saved, 0))}")
    parts += [counted(tree.calls, "call"), counted(root.size, "actor"), elapsed(tree, root)]
    return " · ".join(parts)


def activity(node: Node) -> str:
    if node.ended:
        said = node.result_summary if node.state == "completed" else node.activity
        return one_line(_with_reason(node.state, said))
    if node.activity == "results":
        return f"waits for {counted(node.expected, 'result')}" if node.expected else "queued"
    if node.state == "running" and node.activity == "model":
        return "calling the model"
    words = _WAITING.get(node.activity, node.activity) if node.state != "running" else node.activity
    return one_line(f"{words or node.state} {node.detail}")


def _with_reason(status: str, reason: str | None) -> str:
    return f"{status}: {reason}" if reason else status


def message_line(event: FeedEvent) -> tuple[str, str]:
    """Who, and what, for a message or a `become`."""
    if isinstance(event, events.BehaviorChanged):
        reason = f" ({event.reason})" if event.reason else ""
        return f"{event.actor_id} became", one_line(event.new_behavior + reason)
    is_obvious = event.kind == "notice" or event.customer in (event.sender, event.to)
    customer = "" if is_obvious else f" for {event.customer}"
    said = as_text(event.payload) if event.is_for_a_person else event.payload_summary
    return f"{event.sender} → {event.to}", f"{event.kind}{customer}: {one_line(said)}"


def event_line(event: Event) -> str | None:
    """None for an event that would only repeat its neighbours."""
    text = _describe(event)
    return text and f"{event.timestamp[11:19]} {one_line(text)}"


def _describe(event: Event) -> str | None:
    actor = event.actor_id
    match event:
        case events.MessageSent() | events.BehaviorChanged():
            return " ".join(message_line(event))
        case events.ModelCalled():
            took = duration(event.duration_ms / 1000)
            said = f" · {event.text[:200]}" if event.text else ""
            return f"{actor} called {event.model}: {usd(event.cost_usd)}, {took}{said}"
        case events.ModelRetried():
            return f"{actor} got no reply: {event.reason}"
        case events.ToolCalled() if event.tool not in ACTOR_TOOLS:
            return f"{actor} {event.tool} {event.input_summary}"
        case events.ToolReturned(is_error=True):
            return f"{actor} {event.tool} failed: {event.result_summary}"
        case events.ActorWaits(waiting_for=reason) if reason in _WAITING and reason != "cache":
            return f"{actor} {_WAITING[reason]} {event.detail or ''}"
        case events.ToolDecided():
            verdict = f"{'approved' if event.approved else 'denied'} by {event.by}"
            return f"{actor} {event.tool} {_with_reason(verdict, event.reason)}"
        case events.ActorEnded():
            return f"{actor} {_with_reason(event.status, event.reason)}"
        case events.MessageDropped():
            return f"{actor} never read a {event.kind} from {event.sender}"
        case events.RunNotice():
            return event.text
        case events.RunStarted():
            return f"{event.run_id} started"
        case events.RunResumed():
            return f"{event.run_id} resumed"
        case events.RunStopped():
            return f"{event.run_id} {_with_reason(event.status, event.reason)}"
    return None


def changed_files(outcome: Outcome) -> list[str]:
    """The lines that list what the run has changed, and say what can be done about it."""
    files, run_id = outcome.changed_files, outcome.run_id
    if not files:
        return []
    lines = [f"Changed {counted(len(files), 'file')}:"]
    lines += [f"  {one_line(path)}" for path in files[:_MOST_FILES]]
    if len(files) > _MOST_FILES:
        lines.append(f"  and {len(files) - _MOST_FILES:,} more")
    lines.append(f"To see the changes: agentd diff {run_id}")
    if outcome.branch:
        return [*lines, f"To take them over: git merge {one_line(shlex.quote(outcome.branch))}"]
    return [*lines, f"To take them back: agentd undo {run_id}"]


def question(node: Node) -> str:
    """What a person is asked, whole: an approval covers exactly what was shown."""
    match node.question:
        case events.ActorWaits(input=given):
            arguments = (f"{name}: {as_text(value)}" for name, value in (given or {}).items())
            listed = "".join("\n  " + argument.replace("\n", "\n  | ") for argument in arguments)
            return printable(f"{node.id} asks to call {node.detail}:{listed}")
        case events.MessageSent(payload=payload):
            return printable(f"{node.id} asks: {as_text(payload)}")
    return f"{node.id} waits for a person."


def next_steps(tree: Tree, *, needs_resume: bool) -> list[str]:
    """What a person can do about a run that has stopped short."""
    resume, lines = f"agentd resume {tree.run_id}", []
    stuck, asking = list(tree.stuck.values()), tree.asking
    for node in asking[:_MOST_QUESTIONS]:
        lines += [question(node), f"  Answer with: {_how_to_answer(node)}"]
    if len(asking) > _MOST_QUESTIONS:
        lines.append(f"And {len(asking) - _MOST_QUESTIONS} more.")
    for fault in faults(tree):
        lines += [fault, f"  When that is fixed: {resume}"]
    if tree.root and tree.root.limit is not None and any(n.activity == "cost_limit" for n in stuck):
        lines.append(f"The next call does not fit in the cost limit of {usd(tree.root.limit)}.")
        lines.append(f"  To go on: {resume} --cost-limit {higher_limit(tree.root.limit)}")
    if tree.root and tree.root.kind == "program":
        return [*lines, "To go on, run its Python program again."]
    if not lines or (asking and needs_resume) or tree.status == "interrupted":
        lines.append(f"To go on: {resume}")
    return lines


def faults(tree: Tree) -> Iterator[str]:
    """What a person has to mend before the run can go on."""
    for need, fault in (("api", "The API did not take the call"), ("mcp", "An MCP server is down")):
        if errors := {node.detail for node in tree.stuck.values() if node.activity == need}:
            yield f"{fault}: {one_line('; '.join(sorted(errors)))}"


def higher_limit(limit: float) -> str:
    """The cost limit to suggest when this one has run out."""
    return f"{max(limit * 2, 1):g}"


def _how_to_answer(node: Node) -> str:
    if isinstance(node.question, events.ActorWaits):
        call = one_line(node.question.call_id or "")
        return f"agentd approve {node.id} --call {call}, or agentd deny {node.id}"
    return f"agentd send {node.id} TEXT"
