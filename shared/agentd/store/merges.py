"""The transitions by which a leased actor uses a private copy, merges it, or commits a branch."""

from collections.abc import Sequence
from typing import Literal

from agentd.store import queries
from agentd.store.connection import Connection
from agentd.store.encoding import SUMMARY, paths
from agentd.store.lease import Lease

MergeOutcome = Literal["merged", "again", "conflict", "verify"]
_ENDED = ("completed", "failed", "cancelled")


def use_copy(lease: Lease, *, on_a_branch: bool) -> None:
    lease.post("use_copy", on_a_branch=on_a_branch)


async def land_merge(lease: Lease) -> int:
    """From here on, nothing stops the actor. Gives the number of the run's period."""
    return int((await lease.request("land_merge"))["period"])


async def end_merge(
    lease: Lease,
    outcome: MergeOutcome,
    summary: str,
    *,
    explanation: str | None = None,
    notices: Sequence[str] = (),
) -> None:
    await lease.release(
        "end_merge",
        outcome=outcome,
        summary=summary if explanation else summary[:SUMMARY],
        explanation=explanation,
        notices=notices or None,
    )


async def end_commit(lease: Lease, branch: str, changed_files: list[str], notice: str) -> None:
    await lease.release(
        "end_commit", branch=branch, changed_files=paths(changed_files), notice=notice
    )


async def have_ended(redis: Connection, actor_ids: list[str]) -> dict[str, bool]:
    """For those of them that exist."""
    states = await queries.read_each(
        redis, actor_ids, lambda pipeline, actor: pipeline.hget(f"agentd:actor:{actor}", "state")
    )
    return {id: state in _ENDED for id, state in zip(actor_ids, states, strict=True) if state}
