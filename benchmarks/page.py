"""The page with a large run, and what live text costs a worker that nobody watches."""

import asyncio
import time
import timeit
from collections.abc import Iterator
from statistics import median

from agentd.actors.live_text import Drafts, Writer, being_written
from agentd.actors.money import Usage
from agentd.store import live_channel
from agentd.store.connection import Connection
from agentd_worker.tally import Tally
from rig import cpu_seconds, median_of, rig, timed
from support.browser import chromium, start_ui
from support.processes import eventually

ACTORS = 10_000


def page() -> Iterator[str]:
    with rig() as on, chromium() as browser:
        on.cluster()
        tab = browser.new_page()
        address, server = start_ui(on)
        run_id = on.agentd("run", on.fan_out(ACTORS, "TAKE 2000", 1000), "--detach").strip()
        tab.goto(f"{address}#run={run_id}&tab=items")
        eventually(lambda: tab.locator(".row .completed").count())

        def sort() -> None:
            number = tab.locator(".row .number").first
            before = number.inner_text()
            tab.evaluate(
                "sort => location.hash += `&sort=${sort}`", "-number" if before == "1" else "number"
            )
            while number.inner_text() == before:
                pass

        began, before, sortings = time.monotonic(), cpu_seconds(server.pid), []
        while tab.locator(".title .running").count():
            sortings.append(timed(sort))
            time.sleep(0.5)
        share = (cpu_seconds(server.pid) - before) / (time.monotonic() - began)
        yield f"sorting the items of a live run of {ACTORS:,}: {median(sortings):.2f} s, and {max(sortings):.2f} s at worst"
        yield f"the page's server meanwhile: {share:.0%} of a core"

        def open_afresh() -> float:
            address, server = start_ui(on)
            tab.goto("about:blank")

            def draw() -> None:
                tab.goto(f"{address}#run={run_id}")
                tab.locator(".row").first.wait_for()

            seconds = timed(draw)
            server.kill()
            return seconds

        yield f"drawing that run, from a server that has not seen it: {median_of(3, open_afresh):.2f} s"


def unwatched() -> Iterator[str]:
    """The parts are timed alone, since they are far below the noise of a whole worker's CPU time."""
    with rig() as on:
        worker = on.cluster()
        on.time("run", on.fan_out(100), "--quiet")
        before = cpu_seconds(worker)
        on.time("run", on.fan_out(2000), "--quiet")
        whole_call = (cpu_seconds(worker) - before) / 2000
        drafts, tally, usage = Drafts(), Tally(), Usage(1, 1)

        def for_one_call() -> None:
            drafts.attach("run", "actor")
            with being_written(str):
                tally.count_call("model", usage, 1)

        added = min(timeit.repeat(for_one_call, number=10_000)) / 10_000
        yield f"live text and the tally, for one call: {added * 1e6:.1f} µs, {added / whole_call:.2%} of the worker's time"
        share = asyncio.run(_looking_for_listeners(on.env["AGENTD_REDIS_URL"]))
        yield f"looking for listeners, with 1,000 calls open: {share:.2%} of a core"


async def _looking_for_listeners(url: str, seconds: int = 5) -> float:
    drafts = Drafts()
    drafts.open |= {Writer("run", f"actor-{number}"): str for number in range(1000)}
    async with Connection.open(url) as redis:
        before = time.process_time()
        publishing = asyncio.create_task(live_channel.publish(redis, drafts))
        await asyncio.sleep(seconds)
        publishing.cancel()
        return (time.process_time() - before) / seconds
