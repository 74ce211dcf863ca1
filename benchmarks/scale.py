"""Large runs, sleeping actors, fairness, idleness and takeover."""

import os
import signal
import time
from collections.abc import Iterator

from rig import cpu_seconds, gap_ms, median_of, memory_mb, rig, span
from support.processes import eventually


def growth() -> Iterator[str]:
    with rig() as on:
        for size in (1000, 10_000, 49_000):
            on.time("run", on.fan_out(size), "--quiet")
            yield f"fan-out of {size:,}: {1000 * span(on.calls()) / size:.2f} ms an item"
        for size in (100, 1000):
            on.time("run", on.chain(size), "--quiet")
            yield f"chain of {size:,}: {gap_ms(on.calls()):.2f} ms a step"
        on.write("data.txt", "x")
        for size in (200, 2000):
            on.time("run", on.loop(size), "--quiet")
            yield f"loop of {size:,} over a one-byte file: {gap_ms(on.calls()):.2f} ms a step"


def cluster() -> Iterator[str]:
    with rig() as on:
        worker, redis = on.cluster(), on.redis
        assert redis
        before = cpu_seconds(worker)
        time.sleep(20)
        yield f"an idle worker: {(cpu_seconds(worker) - before) / 20:.2%} of a core"

        for size in (1000, 10_000):
            on.time("run", on.fan_out(size, "TAKE 1000"), "--quiet")
            yield f"{size:,} calls of 1 s on one worker: {span(on.calls()):.2f} s"
        yield f"the worker's peak memory after those: {memory_mb(worker):.0f} MB"

        before = cpu_seconds(redis.process.pid)
        on.time("run", on.fan_out(10_000), "--quiet")
        each = (cpu_seconds(redis.process.pid) - before) / 10_000
        yield f"Redis's CPU for a one-call actor: {each * 1000:.2f} ms, so {1 / each:,.0f} a second"

        small = on.task()
        usual = median_of(3, lambda: on.time("run", small, "--quiet"))
        large = on.start("run", on.fan_out(10_000), "--quiet")
        on.calls()
        eventually(on.calls)
        beside = max(on.time("run", small, "--quiet") for _ in range(3))
        assert large.poll() is None
        on.finish(large)
        yield f"a one-call run: {usual:.2f} s alone, at worst {beside:.2f} s beside a fan-out of 10,000"


def sleepers() -> Iterator[str]:
    with rig() as on:
        worker = on.cluster()
        assert on.redis
        client = on.redis.client
        on.time("run", on.fan_out(2000, "ASK"), "--quiet", code=3)
        known = set(client.scan_iter("agentd:actor:*:history", 1000))
        before, resident = client.info()["used_memory"], memory_mb(worker, "VmRSS")
        on.time("run", on.fan_out(10_000, "ASK"), "--quiet", code=3)
        time.sleep(2)
        grown = client.info()["used_memory"] - before
        histories = set(client.scan_iter("agentd:actor:*:history", 1000)) - known
        said = sum(client.memory_usage(key, samples=0) for key in histories)
        yield f"a sleeping actor in Redis, with its events, less its conversation: {(grown - said) / 1e7:.1f} kB"
        yield f"10,000 more of them, in the worker: {memory_mb(worker, 'VmRSS') - resident:+.1f} MB"


def takeover() -> Iterator[str]:
    for number in (signal.SIGKILL, signal.SIGSTOP):
        with rig() as on:
            doomed = on.cluster()
            process = on.start("run", on.task("TAKE 3000"), "--quiet")
            eventually(lambda: on.events(kind="actor_receive"))
            os.kill(doomed, number)
            struck = time.time()
            on.service("worker")
            on.finish(process)
            yield f"takeover after {number.name}, by a new worker: {on.calls()[-1][0] - struck:.1f} s"
