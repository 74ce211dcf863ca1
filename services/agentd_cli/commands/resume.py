"""The command `resume`."""

from contextlib import suppress

from agentd.backend import find, open_backend
from agentd.definitions.sources import changed_sources
from agentd.runs import Run
from agentd.store.refusals import RunFinished
from agentd_cli.app import App
from agentd_cli.output import Output, tell
from agentd_cli.terminal.follow import follow, refuse_to_detach


async def resume(
    prefix: str, cost_limit: str | None, hosts: list[str], output: Output, app: App
) -> int:
    """Of a run that has finished, it prints the outcome again."""
    async with open_backend(on_notice=tell) as backend:
        run_id = (await find(backend, prefix)).run_id
        refuse_to_detach(backend, output)
        backend.functions.add(app.functions)
        run = await Run.open(backend, run_id)
        is_unfinished = await run.status() in ("running", "paused")
        for notice in changed_sources(await run.setup()) if is_unfinished else ():
            tell(notice)
        shown_after = await run.last_seq()
        if is_unfinished:
            with suppress(RunFinished):  # since the look at its status
                shown_after = await run.resume(cost_limit, allow_hosts=hosts)
        return await follow(backend, run, output, shown_after)
