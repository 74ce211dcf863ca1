"""How fast the commands and the tools answer, on small and large inputs."""

import asyncio
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from datetime import datetime

from agentd import Client
from rig import Rig, cpu_seconds, gap_ms, median_of, rig
from support.processes import eventually
from support.terminal import Terminal


def _ms(on: Rig, *arguments: str) -> str:
    return f"{1000 * median_of(3, lambda: on.time(*arguments)):.0f} ms"


def _views(on: Rig, mode: str) -> Iterator[str]:
    process = on.start("run", on.fan_out(10_000, "TAKE 1000"), "--quiet")
    eventually(lambda: on.events(kind="actor_create"))
    with Terminal(on, "watch") as terminal:
        terminal.expect("ACTOR")
        began, before = time.monotonic(), cpu_seconds(terminal.process.pid)
        while terminal.text and process.poll() is None and time.monotonic() < began + 8:
            time.sleep(0.2)
        share = (cpu_seconds(terminal.process.pid) - before) / (time.monotonic() - began)
        terminal.wait()
    on.finish(process)
    yield f"{mode}: following a run of 10,000 actors at 1,000 calls a second: {share:.0%} of a core"
    last = on.events(kind="actor_create")[-1]
    with Terminal(on, "watch") as terminal:
        began = time.monotonic()
        terminal.expect("10,001/10,001")
        yield f"{mode}: drawing it, from the start of watch: {time.monotonic() - began:.2f} s"
    yield f"{mode}: show of one of its actors: {_ms(on, 'show', last['child_id'])}"


def views() -> Iterator[str]:
    with rig() as on:
        yield f"--help: {_ms(on, '--help')}"
        yield f"check of 1,000 steps: {_ms(on, 'check', on.chain(1000))}"
        run_id = on.run(on.task())["run_id"]
        text = (on.path / f"_/events/{run_id}.jsonl").read_text()
        for number in range(999):
            on.write(f"_/events/run-{number}.jsonl", text.replace(run_id, f"run-{number}"))
        yield f"embedded: ls of 1,000 runs: {_ms(on, 'ls')}"
    with rig() as on:
        yield from _views(on, "embedded")
    with rig() as on:
        on.cluster()
        yield from _views(on, "cluster")
        yield from _api(on)
        yield f"cluster: ls of 1,000 runs: {_ms(on, 'ls')}"


def _api(on: Rig) -> Iterator[str]:
    async def thousand_runs() -> float:
        async with Client.connect(on.env["AGENTD_REDIS_URL"]) as client:
            await (await client.submit(text="Go.")).result()
            began = time.monotonic()
            for _ in range(998):
                await (await client.submit(text="Go.")).result()
            return (time.monotonic() - began) / 998

    yield f"Python API: from submit to result of a one-call run: {1000 * asyncio.run(thousand_runs()):.1f} ms"


def saving() -> Iterator[str]:
    with rig() as on:
        for number in range(20_000):
            on.write(f"src/{number % 50}/{number % 1000}/{number}.py", f"value = {number}\n" * 300)
        on.repository({"src/0/0/0.py": ""})
        on.git("add", "-A")
        time.sleep(2)
        script = on.write("script.yaml", "- replies: [calls: [write: {path: a, content: a}], done]")

        def seconds() -> tuple[float, float]:
            events = on.events(on.run(on.task(), "--script", script)["run_id"])
            at = {event["type"]: datetime.fromisoformat(event["timestamp"]) for event in events}
            before = at["tool_result"] - at["tool_call"]
            return before.total_seconds(), (
                at["run_complete"] - at["actor_complete"]
            ).total_seconds()

        yield f"saving 20,000 files of 4 kB, the first time: {seconds()[0]:.2f} s"
        before, after = map(statistics.median, zip(*(seconds() for _ in range(5)), strict=True))
        yield f"in a later run, before its first change: {before:.2f} s, and at its end: {after:.2f} s"


def tools() -> Iterator[str]:
    with rig() as on:

        def step(words: str) -> float:
            on.time("run", on.loop(60, words), "--quiet")
            return gap_ms(on.calls())

        yield f"a sandboxed `true`, beyond a step that reads a file: {step('SHELL') - step(''):.1f} ms"
        on.write(".gitignore", "".join(f"*.x{n}\nbuild{n}/\n/top{n}\n" for n in range(40)))
        for number in range(50_000):
            on.write(f"src/{number % 50}/{number % 2500}/{number}.py", f"value = {number}\n" * 100)
        time.sleep(2)
        yield f"the same among 50,000 files in 2,500 folders: {step('SHELL') - step(''):.1f} ms"
        pattern = r"value = 4\d+x"
        replies = f"calls: [grep: {{pattern: '{pattern}'}}], calls: [glob: {{pattern: '**/*.rs'}}]"
        on.run(on.task(), "--script", on.write("script.yaml", f"- replies: [{replies}, done]"))
        times = [
            (e["timestamp"], e["tool"]) for e in on.events() if e.get("tool") in ("grep", "glob")
        ]
        for (began, tool), (ended, _) in zip(times[::2], times[1::2], strict=True):
            took = datetime.fromisoformat(ended) - datetime.fromisoformat(began)
            yield f"{tool} over them, under 120 ignore rules: {took.total_seconds():.2f} s"
        if shutil.which("rg"):
            yield f"ripgrep, for the same search: {median_of(3, lambda: _ripgrep(on, pattern)):.2f} s"


def _ripgrep(on: Rig, pattern: str) -> float:
    began = time.monotonic()
    command = ["rg", "--no-require-git", "--hidden", pattern, "."]
    subprocess.run(command, cwd=on.path, capture_output=True)
    return time.monotonic() - began
