"""Whole jobs at default settings, with replies of varied length that take as long as they are.

Times run from the first request to the last answer. Bills are the mock's, with its cache.
"""

import json
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from overhead import RIVAL
from support.model import MODEL, Model, Request, Say, call
from support.processes import Folder

NO_LIMIT = 100_000
HEADROOM = 1.75
MEDIAN_TOKENS, TOKENS_A_SECOND, FIRST_TOKEN_SECONDS = 250, 330, 0.25
LINE = "Forty characters make up this very line\n"


class Result(NamedTuple):
    seconds: float
    usd: float
    batches: int


def _lifelike(tool_calls: int, spread: float) -> Callable[[Request], Say]:
    """Lengths are log-normal, and the same call always wants the same."""

    def script(request: Request) -> Say:
        dice = random.Random(f"{re.findall(r'Item ([0-9]+)', request.task)[:1]} {request.step}")
        tokens = min(int(MEDIAN_TOKENS * dice.lognormvariate(0, spread)) + 1, 30_000)
        seconds = FIRST_TOKEN_SECONDS + min(tokens, request.body["max_tokens"]) / TOKENS_A_SECOND
        said = call("read", path="data.txt") if request.step < tool_calls else "ok"
        return Say(said, delay=seconds, tokens=tokens)

    return script


class Job(NamedTuple):
    items: int
    tool_calls: int = 1
    spread: float = 0.6  # of the logarithm of a reply's length
    input_lines: int = 0

    @contextmanager
    def _measuring(self) -> Iterator[tuple[Folder, Callable[[], Result]]]:
        def result() -> Result:
            first = min(request.arrived for request in model.requests)
            last = max(request.answered for request in model.requests)
            return Result(last - first, model.usd, len(model.batches.created))

        with Model() as model, tempfile.TemporaryDirectory() as root:
            model.script = _lifelike(self.tool_calls, self.spread)
            folder = Folder(Path(root).resolve(), model.url)
            folder.write("data.txt", LINE * 50)
            try:
                yield folder, result
            finally:
                folder.close()

    def run(self, limit: float, *options: str) -> Result:
        step: dict[str, Any] = {"name": "each", "for_each": list(range(self.items))}
        step["prompt"] = "Item ${{ item }}\n" + LINE * self.input_lines
        step["tools"] = ["read"] if self.tool_calls else []
        with self._measuring() as (folder, result):
            file = folder.write("job.yaml", json.dumps({"model": MODEL, "steps": [step]}))
            arguments = ("run", file, "--quiet", "--cost-limit", f"{limit:.2f}", *options)
            folder.finish(folder.start(*arguments), seconds=1800)
            return result()

    def run_on_langgraph(self) -> Result:
        with self._measuring() as (folder, result):
            command = [sys.executable, RIVAL, "agents", "job", str(self.items)]
            env = folder.env | {"LANGSMITH_TRACING": "false"}
            subprocess.run(command, cwd=folder.path, env=env, check=True)
            return result()


def _under_a_limit(title: str, job: Job, *, with_rival: bool = False) -> Iterator[str]:
    free = job.run(NO_LIMIT)
    capped = job.run(HEADROOM * free.usd)
    yield (
        f"{title}, under {HEADROOM} times the bill of ${free.usd:.2f}: {capped.seconds:.1f} s,"
        f" {capped.seconds / free.seconds:.2f} of the time and {capped.usd / free.usd:.2f} of the"
        " bill with no limit"
    )
    if with_rival:
        rival = job.run_on_langgraph()
        yield (
            f"the same on LangGraph's agents with no cap, also 50 at once: {rival.seconds:.1f} s;"
            f" agentd under its limit takes {capped.seconds / rival.seconds:.2f} of that"
        )


def holds() -> Iterator[str]:
    has_rival = find_spec("langgraph") is not None
    yield from _under_a_limit("300 two-call items", Job(300), with_rival=has_rival)
    yield from _under_a_limit("50 such items", Job(50))
    yield from _under_a_limit("300 with a heavy tail of long replies", Job(300, spread=1.2))
    yield from _under_a_limit("300 with 20 kB of input each", Job(300, input_lines=500))


def batches() -> Iterator[str]:
    """No call in the mock's batches reads the cache, which is the worst case."""
    jobs = {
        "1,000 one-call items": Job(1000, tool_calls=0),
        "1,000 with a heavy tail of long replies": Job(1000, tool_calls=0, spread=1.2),
    }
    for title, job in jobs.items():
        direct = job.run(NO_LIMIT)
        batched = job.run(direct.usd, "--batch")
        yield (
            f"{title}, under a limit of the direct bill of ${direct.usd:.2f}:"
            f" {batched.usd / direct.usd:.2f} of that bill, in {batched.batches} batches"
        )
    for turns in (5, 30):
        loop = Job(1, tool_calls=turns)
        direct, batched = loop.run(NO_LIMIT), loop.run(NO_LIMIT, "--batch")
        yield (
            f"a loop of {turns} tool calls: {batched.usd / direct.usd:.2f} of the direct bill,"
            f" with its first {batched.batches} calls batched"
        )
