"""Events and states in words. All text from models and files passes through `one_line` here."""

from datetime import UTC, datetime

from agentd.actors.events import Event, Outcome
from agentd.actors.money import usd
from agentd.actors.tool_names import ACTOR_TOOLS
from agentd.text import as_text, one_line, printable
from agentd_watcher.tree import Node, Tree

_MOST_FILES = 20
_WAITING = {
    "message": "waits for a message",
    "money": "waits for money",
    "cost_limit": "out of money",
    "rate_limit": "rate limited",
    "retry": "will retry",
    "cache": "waits for the cache",
    "runner": "waits for a runner",
    "answer": "waits for a person",
    "approval": "needs approval:",
    "api": "API error:",
}


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    whole = int(seconds := max(seconds, 0))
    if whole < 60:
        return f"{seconds:.1f}s"
    if whole < 3600:
        return f"{whole // 60}m{whole % 60:02}s"
    return f"{whole // 3600}h{whole // 60 % 60:02}m" if whole < 360_000 else f"{whole // 86_400}d"


def elapsed(tree: Tree, node: Node) -> str:
    """The root's time is the whole run's."""
    until = node.ended if node is not tree.root else None
    until = until or (tree.last_timestamp if tree.status != "running" else None)
    end = datetime.fromisoformat(until) if until else datetime.now(UTC)
    return duration((end - datetime.fromisoformat(node.began)).total_seconds())


def totals(tree: Tree) -> str:
    if not (root := tree.root):
        return ""
    parts = [usd(root.cost) + (" (scripted model)" if tree.scripted else "")]
    parts += [f"{usd(root.unconfirmed)} unconfirmed"] * (root.unconfirmed > 0)
    parts += [f"cache saved {usd(max(tree.cache_saved, 0))}"] * (not tree.scripted)
    parts += [counted(tree.calls, "call"), counted(root.size, "actor"), elapsed(tree, root)]
    return " · ".join(parts)


def activity(node: Node) -> str:
    if node.ended:
        said = node.result_summary if node.state == "completed" else node.activity
        return one_line(f"{node.state}: {said}" if said else node.state)
    if node.activity == "results":
        return f"waits for {counted(node.expected, 'result')}" if node.expected else "queued"
    if node.state == "running" and node.activity == "model":
        return "calling the model"
    words = _WAITING.get(node.activity, node.activity) if node.state != "running" else node.activity
    return one_line(f"{words or node.state} {node.detail}")


def message_line(event: Event) -> tuple[str, str]:
    """Who, and what, for a message or a `become`."""
    if event["type"] == "actor_become":
        reason = f" ({event['reason']})" if event["reason"] else ""
        return f"{event['actor_id']} became", one_line(event["new_behavior"] + reason)
    obvious = event["kind"] == "notice" or event["customer"] in (event["from"], event["to"])
    customer = "" if obvious else f" for {event['customer']}"
    said = one_line(as_text(event.get("payload", event["payload_summary"])))
    return f"{event['from']} → {event['to']}", f"{event['kind']}{customer}: {said}"


def event_line(event: Event) -> str | None:
    """None for an event that would only repeat its neighbours."""
    actor = event["actor_id"]
    match event:
        case {"type": "actor_send" | "actor_become"}:
            text = " ".join(message_line(event))
        case {"type": "model_call"}:
            took = duration(event["duration_ms"] / 1000)
            text = f"{actor} called {event['model']}: {usd(event['cost_usd'])}, {took}"
        case {"type": "model_retry"}:
            text = f"{actor} got no reply: {event['reason']}"
        case {"type": "tool_call", "tool": tool} if tool not in ACTOR_TOOLS:
            text = f"{actor} {tool} {event['input_summary']}"
        case {"type": "tool_result", "is_error": True}:
            text = f"{actor} {event['tool']} failed: {event['result_summary']}"
        case {"type": "actor_wait", "waiting_for": reason} if (
            reason in _WAITING and reason != "cache"
        ):
            text = f"{actor} {_WAITING[reason]} {event.get('detail', '')}"
        case {"type": "actor_complete"}:
            text = f"{actor} {event['status']}" + (
                f": {event['reason']}" if event["reason"] else ""
            )
        case {"type": "run_notice"}:
            text = event["text"]
        case {"type": "message_dropped"}:
            text = f"{actor} never read a {event['kind']} from {event['from']}"
        case {"type": "run_start" | "run_resume"}:
            text = f"{event['run_id']} {'started' if event['type'] == 'run_start' else 'resumed'}"
        case {"type": "run_pause" | "run_complete"}:
            text = f"{event['run_id']} {event['status']}" + (
                f": {event['reason']}" if event["reason"] else ""
            )
        case _:
            return None
    return f"{event['timestamp'][11:19]} {one_line(text)}"


def changed_files(outcome: Outcome) -> list[str]:
    """The lines that list what the run has changed, and say what can be done about it."""
    files, run_id = outcome.changed_files, outcome.run_id
    if not files:
        return []
    lines = [f"Changed {counted(len(files), 'file')}:"]
    lines += [f"  {one_line(path)}" for path in files[:_MOST_FILES]]
    if len(files) > _MOST_FILES:
        lines.append(f"  and {len(files) - _MOST_FILES:,} more")
    return [
        *lines,
        f"To see the changes: agentd diff {run_id}. To take them back: agentd undo {run_id}",
    ]


def question(node: Node) -> str:
    """What a person is asked, whole: an approval covers exactly what was shown."""
    asked = node.question or {}
    if node.activity == "approval":
        arguments = (f"{name}: {as_text(value)}" for name, value in asked["input"].items())
        listed = "".join("\n  " + argument.replace("\n", "\n  | ") for argument in arguments)
        return printable(f"{node.id} asks to call {node.detail}:{listed}")
    return printable(f"{node.id} asks: {as_text(asked.get('payload', ''))}")


def next_steps(tree: Tree, *, needs_resume: bool) -> list[str]:
    """What a person can do about a run that has stopped short."""
    resume, lines = f"agentd resume {tree.run_id}", []
    stuck = list(tree.stuck.values())
    asking = [node for node in stuck if node.activity in ("answer", "approval")]
    for node in asking[:10]:
        lines.append(question(node))
        if node.activity == "answer":
            lines.append(f"  Answer with: agentd send {node.id} TEXT")
        elif node.question:
            call = one_line(node.question["call_id"])
            lines.append(
                f"  Answer with: agentd approve {node.id} --call {call}, or agentd deny {node.id}"
            )
    lines += [f"And {len(asking) - 10} more."] * (len(asking) > 10)
    if faults := {node.detail for node in stuck if node.activity == "api"}:
        lines.append(f"The API did not take the call: {one_line('; '.join(sorted(faults)))}")
        lines.append(f"  When that is fixed: {resume}")
    if tree.root and tree.root.limit is not None and any(n.activity == "cost_limit" for n in stuck):
        lines.append(f"The next call does not fit in the cost limit of {usd(tree.root.limit)}.")
        lines.append(f"  To go on: {resume} --cost-limit {max(tree.root.limit * 2, 1):g}")
    if not lines or (asking and needs_resume) or tree.status == "interrupted":
        lines.append(f"To go on: {resume}")
    return lines
