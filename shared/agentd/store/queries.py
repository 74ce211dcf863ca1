"""Looking at what is stored. Nothing here changes anything."""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec
from redis.asyncio.client import Pipeline

from agentd.actors.blueprint import Behavior, Blueprint, Setup, Workflow
from agentd.actors.events import Event, RunStopped, decode_events
from agentd.actors.message import Message
from agentd.actors.records import Opened, Record, decode_record
from agentd.errors import AgentdError
from agentd.store.connection import Connection
from agentd.store.refusals import refusal
from agentd.text import as_text

PAGE = 2000


async def read(redis: Connection, *command: str | int) -> Any:
    return await redis.persist(lambda: redis.redis.execute_command(*command))  # type: ignore[no-untyped-call]


async def read_each(
    redis: Connection, names: Iterable[str], ask: Callable[[Pipeline, str], object]
) -> list[Any]:
    async def attempt() -> list[Any]:
        pipeline = redis.redis.pipeline(transaction=False)
        for name in names:
            ask(pipeline, name)
        return await pipeline.execute()

    return await redis.persist(attempt)


def _events(entries: Iterable[tuple[str, dict[str, str]]]) -> list[Event]:
    return decode_events("\n".join(fields["event"] for _, fields in entries))


def _value(text: str, form: str) -> Any:
    return msgspec.json.decode(text) if form == "json" else text


async def events(redis: Connection, run_id: str, after: int) -> list[Event]:
    """One page. To follow a run, use an EventCursor."""
    stream = f"agentd:run:{run_id}:events"
    return _events(await read(redis, "XRANGE", stream, after + 1, "+", "COUNT", PAGE))


async def events_before(redis: Connection, run_id: str, seq: int | None) -> list[Event]:
    """One page, the newest first. With no `seq`, it begins at the run's last event."""
    stream, newest = f"agentd:run:{run_id}:events", "+" if seq is None else seq - 1
    return _events(await read(redis, "XREVRANGE", stream, newest, "-", "COUNT", PAGE))


async def stop_and_seq(redis: Connection, run_id: str) -> tuple[RunStopped | None, int]:
    """The event that paused or finished the run, unless it is running, and its last `seq`."""
    key = f"agentd:run:{run_id}"
    stopped_at, seq = await read(redis, "HMGET", key, "stopped_at", "seq")
    if seq is None and await read(redis, "ZSCORE", "agentd:audits", run_id) is None:
        raise refusal("unknown_run", run_id)
    if not str(seq).isdecimal():  # its row is lost or damaged, and an audit is about to fail it
        return None, 0
    if not str(stopped_at).isdecimal():
        return None, int(seq)
    if not (entries := await read(redis, "XRANGE", f"{key}:events", stopped_at, stopped_at)):
        if await run_field(redis, run_id, "stopped_at") != stopped_at:  # a failover took it back
            return await stop_and_seq(redis, run_id)
        raise AgentdError(f"{run_id} has stopped, but Redis has lost the event that says how.")
    stops = (event for event in _events(entries) if isinstance(event, RunStopped))
    return next(stops, None), int(seq)


async def first_and_last_events(redis: Connection, run_ids: list[str]) -> list[list[Event]]:
    def ask(pipeline: Pipeline, run_id: str) -> None:
        pipeline.xrange(f"agentd:run:{run_id}:events", count=1)
        pipeline.xrevrange(f"agentd:run:{run_id}:events", count=1)

    found = await read_each(redis, run_ids, ask)
    return [_events(first + last) for first, last in zip(found[::2], found[1::2], strict=True)]


async def run_ids(redis: Connection) -> list[str]:
    """Oldest first."""
    return list(await read(redis, "ZRANGE", "agentd:runs", 0, -1))


async def run_statuses(redis: Connection) -> dict[str, str]:
    ids = await run_ids(redis)
    statuses = await read_each(redis, ids, lambda p, run: p.hget(f"agentd:run:{run}", "status"))
    return dict(zip(ids, statuses, strict=True))


async def run_with_key(redis: Connection, name: str) -> str | None:
    return await read(redis, "HGET", "agentd:keys", name) or None


async def runs_with_events(redis: Connection, after: dict[str, int], block_ms: int) -> set[str]:
    """Those of the runs that have an event after their `seq`. It waits that long for one to."""
    streams = {f"agentd:run:{run_id}:events": run_id for run_id in after}
    seqs = (f"{seq}-0" for seq in after.values())
    found = await read(redis, "XREAD", "COUNT", 1, "BLOCK", block_ms, "STREAMS", *streams, *seqs)
    return {streams[stream] for stream, _ in found or ()}


async def migrated_to(redis: Connection) -> int:
    """The format that all the stored runs are known to have, or 0."""
    return int(await read(redis, "GET", "agentd:migrated") or 0)


async def unmirrored_runs(redis: Connection) -> list[str]:
    return list(await read(redis, "SMEMBERS", "agentd:unmirrored"))


async def run_field(redis: Connection, run_id: str, name: str) -> str | None:
    return await read(redis, "HGET", f"agentd:run:{run_id}", name) or None


async def ended_runs(redis: Connection, run_ids: list[str]) -> set[str]:
    found = await read_each(redis, run_ids, lambda p, run: p.hget(f"agentd:run:{run}", "status"))
    statuses = zip(run_ids, found, strict=True)
    return {run_id for run_id, status in statuses if status not in ("running", "paused")}


async def actor_field(redis: Connection, actor_id: str, name: str) -> str | None:
    return await read(redis, "HGET", f"agentd:actor:{actor_id}", name) or None


async def actor_ids(redis: Connection, runs: list[str]) -> list[list[str]]:
    return await read_each(redis, runs, lambda p, run: p.lrange(f"agentd:run:{run}:actors", 0, -1))


async def setup(redis: Connection, run_id: str) -> Setup:
    return msgspec.json.decode(await read(redis, "GET", f"agentd:run:{run_id}:setup"), type=Setup)


async def behaviors(redis: Connection, actors: list[str]) -> list[Behavior]:
    fields = ["prompt", "tools", "context", "context_format"]
    found = await read_each(
        redis, actors, lambda p, a: p.hmget(f"agentd:actor:{a}:behavior", fields)
    )
    return [
        Behavior(prompt or "", tuple(msgspec.json.decode(tools or "[]")), _value(context, form))
        for prompt, tools, context, form in found
    ]


async def blueprint(redis: Connection, actor_id: str) -> Blueprint:
    """The actor as it is set up now, less its task and behavior."""
    key = f"agentd:actor:{actor_id}"
    name, kind = await read(redis, "HMGET", key, "name", "kind")
    granted = await read(redis, "HGETALL", f"{key}:capabilities")
    fields = {
        "capabilities": {k: msgspec.json.decode(v) for k, v in granted.items()},
        "settings": msgspec.json.decode(await read(redis, "GET", f"{key}:settings")),
    }
    return msgspec.convert({"name": name, "kind": kind, **fields}, Blueprint)


async def history(redis: Connection, actor_id: str, start: int = 0, last: int = -1) -> list[Record]:
    stored = await read(redis, "LRANGE", f"agentd:actor:{actor_id}:history", start, last)
    return [decode_record(raw) for raw in stored]


async def mailbox(redis: Connection, actor_id: str) -> list[Message]:
    def message(fields: dict[str, str]) -> Message:
        payload = _value(fields["payload"], fields["format"])
        context = msgspec.json.decode(fields.get("context", "{}"))
        return msgspec.convert({**fields, "payload": payload, "context": context}, Message)

    entries = await read(redis, "XRANGE", f"agentd:actor:{actor_id}:mailbox", "-", "+")
    return [message(fields) for _, fields in entries]


async def still_to_report(redis: Connection, actor_id: str) -> list[str]:
    return sorted(await read(redis, "SMEMBERS", f"agentd:actor:{actor_id}:expected"))


async def heartbeats(redis: Connection) -> tuple[float, dict[str, tuple[float, str]]]:
    """Redis's time, and each worker's last heartbeat and description."""

    def ask(pipeline: Pipeline, key: str) -> None:
        pipeline.time()
        pipeline.zrange(key, 0, -1, withscores=True)
        pipeline.hgetall(f"{key}:info")

    (seconds, micros), beats, infos = await read_each(redis, ["agentd:workers"], ask)
    known = {name: (ms / 1000, infos[name]) for name, ms in beats if name in infos}
    return seconds + micros / 1e6, known


async def task_and_children(redis: Connection, actor_id: str) -> tuple[str, list[str]]:
    """An agent's task with its context, and the ids of its children in order."""
    [opened] = await history(redis, actor_id, 0, 0)
    assert isinstance(opened, Opened)
    task = opened.messages[0]
    children = await read(redis, "LRANGE", f"agentd:actor:{actor_id}:children", 0, -1)
    return "\n".join(map(as_text, [task.payload, *task.context.values()])), children


async def uses_the_api(redis: Connection, run_id: str) -> bool:
    if (await setup(redis, run_id)).script is not None:
        return False
    first = await history(redis, str(await run_field(redis, run_id, "root")), 0, 0)
    if first and isinstance(first[0], Workflow):
        return any(step.child.calls_a_model() for step in first[0].steps)
    return True
