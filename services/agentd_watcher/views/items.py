"""What the summary of a run says about the items of its `for_each` steps."""

from collections.abc import Iterator

from agentd.actors.money import usd
from agentd.actors.outcome import Outcome
from agentd_watcher.views.lines import counted


def about_items(outcome: Outcome) -> Iterator[str]:
    if outcome.failed_items:
        advice = f" To run only those again: agentd retry {outcome.run_id}"
        is_done = outcome.status == "completed"
        yield f"{counted(outcome.failed_items, 'item')} failed.{advice if is_done else ''}"
    if outcome.projected_usd is not None:
        cost = usd(outcome.projected_usd)
        yield f"This was a sample. With all its items, the run would cost about {cost}."
