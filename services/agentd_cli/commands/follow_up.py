"""The command `continue`."""

from agentd.backend import find, open_backend
from agentd.runs import Run
from agentd_cli.app import App
from agentd_cli.commands.run import start
from agentd_cli.output import Output, tell


async def follow_up(
    prefix: str, text: str, cost_limit: str | None, output: Output, app: App
) -> int:
    # The earlier run is closed again first, so that other commands can open it meanwhile.
    async with open_backend(on_notice=tell) as backend:
        run_id, actor_id = await find(backend, prefix)
        earlier = await Run.open(backend, run_id)
        placement = await backend.placement_of(run_id)
        definition = await earlier.follow_up_definition(text, actor_id, cost_limit)
    async with open_backend(on_notice=tell) as backend:
        backend.functions.add(app.functions)
        return await start(backend, definition, placement, output)
