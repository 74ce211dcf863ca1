"""The command `retry`."""

from agentd.backend import find, open_backend
from agentd.definitions.sources import changed_sources
from agentd.runs import Run
from agentd_cli.app import App
from agentd_cli.commands.run import start
from agentd_cli.output import Output, tell


async def retry(prefix: str, cost_limit: str | None, output: Output, app: App) -> int:
    # The failed run is closed again first, so that other commands can open it meanwhile.
    async with open_backend(on_notice=tell) as backend:
        failed = await Run.open(backend, (await find(backend, prefix)).run_id)
        placement = await backend.placement_of(failed.id)
        definition = await failed.retry_definition(cost_limit)
    for notice in changed_sources(definition.setup):
        tell(notice)
    async with open_backend(on_notice=tell) as backend:
        backend.functions.add(app.functions)
        return await start(backend, definition, placement, output)
