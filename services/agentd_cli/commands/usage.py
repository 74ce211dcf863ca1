"""The command `usage`."""

from agentd.actors.money import usd
from agentd.backend import open_backend
from agentd.errors import AgentdError
from agentd.text import one_line
from agentd_cli.output import emit, emit_json, tell
from agentd_watcher.spending import Grouping, Spending, Sum

_FIGURES = "{:>6} {:>8} {:>14} {:>13} {:>10} {:>11}"
_HEADINGS = _FIGURES.format("RUNS", "CALLS", "INPUT TOKENS", "OUTPUT TOKENS", "COST", "UNCONFIRMED")


async def usage(by: Grouping, *, as_json: bool) -> int:
    spending = Spending(by)
    async with open_backend(on_notice=tell) as backend:
        for ends in await backend.runs():
            try:
                spending.add_run(await backend.event_reader(ends.first.run_id)())
            except AgentdError as error:
                tell(f"{ends.first.run_id} is left out. {error}")
    if as_json:
        emit_json([{by: group, **_fields(total)} for group, total in spending.rows()])
        return 0
    rows = [("DAY (UTC)" if by == "day" else by.upper(), _HEADINGS)]
    rows += [(one_line(group), _figures(total)) for group, total in spending.rows()]
    rows.append(("total", _figures(spending.total)))
    width = max(len(label) for label, _ in rows)
    emit("\n".join(f"{label:<{width}} {figures}" for label, figures in rows))
    return 0


def _fields(total: Sum) -> dict[str, float]:
    return {
        "runs": len(total.run_ids),
        "model_calls": total.model_calls,
        "input_tokens": total.input_tokens,
        "output_tokens": total.output_tokens,
        "cost_usd": round(total.cost_usd, 9),
        "unconfirmed_usd": round(total.unconfirmed_usd, 9),
    }


def _figures(total: Sum) -> str:
    counts = (len(total.run_ids), total.model_calls, total.input_tokens, total.output_tokens)
    unconfirmed = usd(total.unconfirmed_usd) if total.unconfirmed_usd else "-"
    return _FIGURES.format(*(f"{count:,}" for count in counts), usd(total.cost_usd), unconfirmed)
