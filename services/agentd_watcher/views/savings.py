"""What a run has saved by reusing an earlier one, and why it paid for the rest, in words."""

from agentd.actors.money import usd
from agentd_watcher.savings import Savings
from agentd_watcher.views.lines import counted

_WHY = {
    "new": "had a new or changed task",
    "prompt": "had another prompt, model, effort, schema or set of tools",
    "messages": "got other messages",
    "results": "got another result from a tool",
    "failed": "had failed in that run",
    "ended": "went further than in that run",
    "older_release": "had been stored by an older agentd",
}


def savings_lines(savings: Savings) -> list[str]:
    if not savings.earlier_run_id:
        return []
    reused = f"Reused {counted(savings.calls, 'call')} of {savings.earlier_run_id}"
    lines = [f"{reused}, which saved {usd(savings.usd)}."]
    if savings.reasons:
        lines.append("The rest was not reused:")
    for reason, actors in savings.reasons.most_common():
        lines.append(f"  {counted(actors, 'actor')} {_WHY[reason]}")
    return lines
