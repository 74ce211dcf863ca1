"""The command `watcher`."""

import asyncio
from contextlib import suppress

from agentd import environment
from agentd.actors.events import Event
from agentd_cli.output import emit
from agentd_cli.service import Health, connect_as_a_service, log, serve
from agentd_watcher.mirror import Mirror, prepare
from agentd_watcher.removal import delete_files_of_removed_runs
from agentd_watcher.traces.exporter import exporting_traces
from agentd_watcher.views.event_log import EventLog


async def watcher(port: int | None) -> int:
    home, health, console = environment.home(), Health(port), EventLog()
    async with connect_as_a_service("watcher") as redis:
        prepare(home)
        async with exporting_traces(home, log.warning) as export:

            def on_events(events: list[Event]) -> None:
                export(events)
                _print_lines([line for event in events for line in console.lines(event)])

            mirror = Mirror(redis, home, on_events, environment.retention(), health.tick)
            deleting = asyncio.create_task(delete_files_of_removed_runs(redis, home))
            try:
                return await serve(mirror, health, home=str(home))
            finally:
                deleting.cancel()


def _print_lines(lines: list[str]) -> None:
    with suppress(OSError):  # the files matter more than the console
        if lines:
            emit("\n".join(lines))
