"""The transitions that people and the watcher make."""

from typing import Any, TypeVar

import msgspec

from agentd.actors.blueprint import Definition
from agentd.actors.ids import new_id
from agentd.actors.keys import RequestKey
from agentd.actors.money import nanos
from agentd.store import encoding, recording
from agentd.store.connection import Connection
from agentd.store.refusals import IdTaken

T = TypeVar("T")


async def submit(
    redis: Connection, run_id: str, definition: Definition, key: RequestKey | None = None
) -> tuple[str, str]:
    """Starts the run, unless the key names one. Gives the ids of the run and of its root."""
    root, setup = definition.root, encoding.json_text(definition.setup)
    await recording.store(redis, run_id, definition.recording)
    while True:
        child = encoding.child(new_id(root.name), root)
        try:
            started = await redis.post("submit", run=run_id, root=child, setup=setup, key=key)
        except IdTaken:
            continue
        return started["run"], started["root"]


async def send_from_human(
    redis: Connection,
    actor_id: str,
    payload: Any,
    *,
    urgent: bool,
    resume_if_paused: bool,
    key: RequestKey | None,
) -> None:
    await redis.post(
        "send_from_human",
        actor=actor_id,
        payload=encoding.value(payload),
        urgent=urgent,
        key=key,
        resume_if_paused=resume_if_paused,
    )


async def decide(
    redis: Connection,
    actor_id: str,
    *,
    approved: bool,
    reason: str,
    by: str,
    always: bool,
    call_id: str | None,
    resume_if_paused: bool,
) -> None:
    decision = {"approved": approved, "reason": reason, "by": by, "always": always}
    answer = {"decision": decision, "call_id": call_id}
    await redis.post("decide", actor=actor_id, resume_if_paused=resume_if_paused, **answer)


async def cancel_by_human(
    redis: Connection, run_id: str, actor_id: str, reason: str, *, resume_if_paused: bool
) -> None:
    await redis.post(
        "cancel_by_human",
        run=run_id,
        actor=actor_id,
        reason=reason,
        resume_if_paused=resume_if_paused,
    )


async def interrupt(redis: Connection, run_id: str) -> None:
    await redis.post("interrupt", run=run_id)


async def resume(
    redis: Connection, run_id: str, cost_limit: float | None, hosts: tuple[str, ...] = ()
) -> int:
    """Gives the `seq` of the last event before the run went on."""
    limit = (
        {} if cost_limit is None else {"limit": nanos(cost_limit), "cost_limit": str(cost_limit)}
    )
    return int(await redis.post("resume", run=run_id, hosts=hosts, **limit))


async def recover(
    redis: Connection,
    run_id: str,
    changed_files: list[str] | None = None,
    *,
    goes_on: bool = False,
) -> None:
    changed = encoding.paths(changed_files)
    await redis.post("recover", run=run_id, changed_files=changed, goes_on=goes_on)


async def end_interruption(redis: Connection, run_id: str) -> None:
    await redis.post("end_interruption", run=run_id)


async def mark_unmirrored(redis: Connection) -> None:
    await redis.post("mark_unmirrored")


async def mark_mirrored(redis: Connection, run_id: str, seq: int) -> None:
    await redis.post("mark_mirrored", run=run_id, seq=seq)


async def purge(redis: Connection, retention: float) -> set[str]:
    """Deletes the finished runs that were mirrored more than `retention` seconds ago."""
    deleted = set()
    while run_id := await redis.post("purge", retention_ms=encoding.milliseconds(retention)):
        deleted.add(run_id)
    return deleted


async def agree_on_protections(
    redis: Connection, run_id: str, paths: dict[str, str]
) -> dict[str, str]:
    """Offers the run's protected paths with their reasons, and gives those that were first."""
    kept = await redis.post("agree_on_protections", run=run_id, paths=encoding.json_text(paths))
    return msgspec.json.decode(kept, type=dict[str, str])


async def agree_on_project_files(redis: Connection, run_id: str, workspace: str, files: T) -> T:
    """Offers a workspace's instructions and skills, and gives those that were first."""
    offered = encoding.json_text(files)
    kept = await redis.post(
        "agree_on_project_files", run=run_id, workspace=workspace, files=offered
    )
    return msgspec.json.decode(kept, type=type(files))
