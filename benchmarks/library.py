"""The Python library, embedded and against a cluster: whole programs, from start to exit."""

import subprocess
import sys
from collections.abc import Iterator

from rig import Rig, gap_ms, median_of, rig, timed
from support.model import MODEL

HEAD = f'''
import asyncio, pathlib, time, agentd

@agentd.tool(read_only=READ_ONLY)
def read(path: str) -> str:
    """Read a file."""
    return pathlib.Path(path).read_text()

agent = agentd.Agent("You do tasks.", tools=[read], model="{MODEL}", max_tokens=1024, max_iterations=10_000)

async def ask(count, key):
    async with agentd.Client.connect() as client, client.program(key, cost_limit=100_000) as program:
        await asyncio.gather(*(program.ask(agent, f"Item {{n}}") for n in range(count)))

async def submit_beside(count):
    async with agentd.Client.connect() as client:
        runs = [await client.submit(agent, "TAKE 15000") for _ in range(count // 2)]
        following = [asyncio.create_task(each) for run in runs for each in (run.result(), drain(run))]
        await asyncio.sleep(2)
        began = time.monotonic()
        await client.submit(agent, "One more.")
        print(time.monotonic() - began)
        await asyncio.gather(*following)

async def drain(run):
    async for _ in run.events():
        pass
'''
TURNS = 200
SIZES = (1000, 10_000)


def _python(made: Rig, code: str, *, read_only: bool = True) -> str:
    command = [sys.executable, "-c", HEAD.replace("READ_ONLY", str(read_only)) + code]
    return subprocess.check_output(command, cwd=made.path, env=made.env, text=True)


def _measure(made: Rig, mode: str) -> Iterator[str]:
    one = median_of(5, lambda: timed(lambda: _python(made, "agentd.run(agent, 'Go.')")))
    yield f"{mode}, one call: {one:.2f} s"
    for read_only, kind in ((True, "read-only"), (False, "at-most-once")):
        made.calls()
        _python(made, f"agentd.run(agent, 'TURNS {TURNS}', cost_limit=1000)", read_only=read_only)
        yield f"{mode}, a turn with a {kind} function: {gap_ms(made.calls()):.1f} ms"
    for size in SIZES:
        code = f"asyncio.run(ask({size}, '{size}'))"
        first, again = (timed(lambda code=code: _python(made, code)) for _ in range(2))
        yield f"{mode}, {size:,} asks: {first:.1f} s, and run again: {again:.1f} s"
    seconds = float(_python(made, "asyncio.run(submit_beside(1000))"))
    yield f"{mode}, submit beside 1,000 followers: {1000 * seconds:.0f} ms"


def library() -> Iterator[str]:
    code = "import time; t = time.monotonic(); import agentd; print(time.monotonic() - t)"
    seconds = median_of(5, lambda: float(subprocess.check_output([sys.executable, "-c", code])))
    yield f"import agentd: {1000 * seconds:.0f} ms"
    with rig() as made:
        yield from _measure(made, "embedded")
    with rig() as made:
        made.cluster()
        yield from _measure(made, "cluster")
