"""The command `watcher`."""

from contextlib import suppress

from agentd import environment
from agentd.actors.events import Event
from agentd_cli.output import emit
from agentd_cli.service import Health, connect_as_a_service, serve
from agentd_watcher.mirror import Mirror, prepare
from agentd_watcher.views.lines import event_line


async def watcher(port: int | None) -> int:
    async with connect_as_a_service("watcher") as redis:
        home, health = environment.home(), Health(port)
        prepare(home)
        mirror = Mirror(redis, home, _print_lines, environment.retention(), health.tick)
        return await serve(mirror, health, home=str(home))


def _print_lines(events: list[Event]) -> None:
    with suppress(OSError):  # the files matter more than the console
        if lines := [line for line in map(event_line, events) if line]:
            emit("\n".join(lines))
