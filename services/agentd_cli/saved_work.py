"""Finding a run's saved work, for `diff` and `undo`."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from agentd.actors.events import ActorCreated, RunStopped, ToolCalled
from agentd.backend import find, open_backend
from agentd.changes.copies.copies import Copies
from agentd.changes.copies.private_copy import PrivateCopy
from agentd.changes.copies.record import BRANCH
from agentd.changes.review import Review
from agentd.changes.saved_work import SavedWork
from agentd.errors import AgentdError
from agentd.text import one_line
from agentd_cli.output import tell


class FoundWork(NamedTuple):
    saved: SavedWork
    copy: PrivateCopy | None  # that in which the actor or the run that was named has worked
    actor_id: str | None = None  # if an actor was named
    has_worked: bool = True  # false for an actor that has called no tool and made no child


async def find_saved_work(prefix: str, *, must_have_stopped: bool = False) -> FoundWork:
    """Whatever a crash has left open is saved first."""
    async with open_backend(on_notice=tell) as backend:
        run_id, actor_id = await find(backend, prefix)
        has_died = backend.has_died(run_id)
        events = await backend.event_reader(run_id)()
    is_running = not has_died and not (events and isinstance(events[-1], RunStopped))
    if is_running and must_have_stopped:
        raise AgentdError(f"{run_id} is running. Interrupt or cancel it first.")
    saved = SavedWork(backend.saved_work_folder, run_id)
    acts = (e for e in events if isinstance(e, ToolCalled) and e.actor_id == actor_id)
    parents = {e.child_id: e.parent_id for e in events if isinstance(e, ActorCreated)}
    has_worked = not actor_id or any(acts) or actor_id in parents.values()
    if copy := Copies.find(saved, [*_with_ancestors(actor_id, parents), BRANCH]):
        return FoundWork(saved, copy, actor_id, has_worked)
    journal, stops = saved.journal(), [event for event in events if isinstance(event, RunStopped)]
    if not journal and any(stop.changed_files is None for stop in stops[-1:]):
        raise AgentdError(f"{run_id} is from before saved work. See: agentd show {run_id}")
    if not journal and any(stop.changed_files for stop in stops):
        advice = " Set AGENTD_HOME to the workers' folder." if backend.has_standing_workers else ""
        raise AgentdError(f"The saved work of {run_id} is not in {saved.home}.{advice}")
    if not is_running and journal and journal.open_period is not None:
        saved.stop_after_a_crash()
    return FoundWork(saved, None, actor_id, has_worked)


def _with_ancestors(actor_id: str | None, parents: dict[str, str | None]) -> Iterator[str]:
    while actor_id:
        yield actor_id
        actor_id = parents.get(actor_id)


def tell_unclear(review: Review) -> None:
    for path, command in review.unclear().items():
        tell(f"Left out, since it was edited after the run crashed: {one_line(path)}")
        tell(f"  To print it as it was before the run: {shlex.join(command)}")
