"""What the benchmarks share: a mock API in a process of its own, a folder, and a cluster."""

import json
import multiprocessing
import os
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from agentd_cli.output import prepare_for_long_work
from support.model import MODEL, WAIT, Model, Request, Say, call
from support.processes import Folder, RedisServer, eventually

PLENTY = {"max_tokens": 1024, "max_iterations": 10_000, "capabilities": {"cost_limit": 100_000}}
Call = tuple[float, float]  # when it arrived, and when it was answered


def _script(request: Request) -> Say:
    """The task says what to do: `TURNS n` of a tool, `TAKE ms`, `CREATE n`, `ASK` or `LONG`."""
    turns, take = (re.search(rf"{word} (\d+)", request.task) for word in ("TURNS", "TAKE"))
    said: Any = "word " * 400 if "LONG" in request.task else "ok"
    if turns and request.step < int(turns[1]):
        shell = "SHELL" in request.task
        said = call("bash", command="true") if shell else call("read", path="data.txt")
    elif (children := re.search(r"CREATE (\d+)", request.task)) and not request.step:
        said = [*[call("create", task="Go.", isolation="worktree")] * int(children[1]), WAIT]
    elif "ASK" in request.task:
        said = [call("send", to="human", payload="?"), WAIT]
    return Say(said, delay=int(take[1]) / 1000 if take else 0)


def _serve(pipe: Connection) -> None:
    prepare_for_long_work()
    with Model(strict=False) as model:
        model.script = _script
        pipe.send(model.url)
        while pipe.recv():
            pipe.send([(r.arrived, r.answered) for r in model.requests if r.answered])
            model.requests.clear()


class Rig(Folder):
    def __init__(self, root: Path, pipe: Connection) -> None:
        super().__init__(root, pipe.recv())
        self._pipe = pipe
        self.redis: RedisServer | None = None
        self.write("data.txt", ("x" * 63 + "\n") * 32)

    def calls(self) -> list[Call]:
        """Those since it was last asked."""
        self._pipe.send(True)
        return sorted(self._pipe.recv())

    def steps(self, steps: list[dict[str, Any]]) -> str:
        return self.write("flow.yaml", json.dumps({"model": MODEL, **PLENTY, "steps": steps}))

    def fan_out(self, size: int, prompt: str = "Go.", at_once: int | None = None) -> str:
        each = {"for_each": f"${{{{ range({size}) }}}}", "max_parallel": at_once or size}
        return self.steps([{"name": "each", "prompt": f"{prompt} ${{{{ item }}}}", **each}])

    def chain(self, size: int) -> str:
        return self.steps([{"name": f"s{n}", "prompt": f"Step {n}."} for n in range(size)])

    def loop(self, size: int, words: str = "") -> str:
        return self.task(f"TURNS {size} {words}", **PLENTY)

    def time(self, *arguments: str, code: int = 0) -> float:
        return timed(lambda: self.finish(self.start(*arguments), code, seconds=900))

    def cluster(self) -> int:
        """Starts Redis, a watcher and a worker, and gives the worker's process id."""
        redis = self.redis = RedisServer(self.root / "redis")
        self.env["AGENTD_REDIS_URL"] = redis.url
        self.service("watcher")
        worker = self.service("worker")
        eventually(lambda: redis.client.zcard("agentd:workers"))
        return int(worker.pid)


@contextmanager
def rig() -> Iterator[Rig]:
    ours, theirs = multiprocessing.Pipe()
    server = multiprocessing.get_context("fork").Process(target=_serve, args=(theirs,))
    server.start()
    with tempfile.TemporaryDirectory() as root:
        made = Rig(Path(root).resolve(), ours)
        try:
            yield made
        finally:
            made.close()
            server.kill()
            if made.redis:
                made.redis.kill()


def timed(action: Callable[[], object]) -> float:
    began = time.monotonic()
    action()
    return time.monotonic() - began


def median_of(rounds: int, measure: Callable[[], float]) -> float:
    return statistics.median(measure() for _ in range(rounds))


def gap_ms(calls: list[Call]) -> float:
    """The median time from one answer to the next request."""
    return 1000 * statistics.median(after[0] - before[1] for before, after in pairwise(calls))


def span(calls: list[Call]) -> float:
    return max(answered for _, answered in calls) - calls[0][0]


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def memory_mb(pid: int, field: str = "VmHWM") -> float:
    found = re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    assert found
    return int(found[1]) / 1024
