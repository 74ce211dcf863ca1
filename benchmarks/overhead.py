"""What a step costs beyond the model's own time, beside LangGraph if that is installed."""

import statistics
import subprocess
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from rig import Rig, gap_ms, rig, timed

ROUNDS = 5
RIVAL = str(Path(__file__).with_name("langgraph_rival.py"))


def _seconds(on: Rig, who: str, shape: str, size: int) -> float:
    on.calls()
    if who == "agentd":
        file = {"fan-out": on.fan_out, "chain": on.chain, "loop": on.loop}[shape](size)
        return on.time("run", file, "--quiet")
    command = [sys.executable, RIVAL, who, shape, str(size)]
    env = on.env | {"LANGSMITH_TRACING": "false"}
    return timed(lambda: subprocess.run(command, cwd=on.path, env=env, check=True))


def _figure(who: str, shape: str, size: int) -> float:
    with rig() as on:
        seconds = _seconds(on, who, shape, size)
        calls = on.calls()
        assert len(calls) == size + (shape == "loop"), f"{who} made {len(calls)} calls"
        if shape == "fan-out":
            return seconds - _seconds(on, who, "loop", 0)
        return gap_ms(calls) if size else seconds


def overhead() -> Iterator[str]:
    """The contenders take turns, so that a slow spell of the machine falls on all."""
    workloads = [
        ("one call, whole process (s)", "loop", 0, ["agents"]),
        ("fan-out of 1,000, less start-up (s)", "fan-out", 1000, ["agents", "nodes"]),
        ("gap in a chain of 100 (ms)", "chain", 100, ["agents", "nodes"]),
        ("gap in a loop of 200 (ms)", "loop", 200, ["agents"]),
    ]
    for title, shape, size, rivals in workloads:
        contenders = ["agentd", *(rivals if find_spec("langgraph") else [])]
        rounds = [[_figure(who, shape, size) for who in contenders] for _ in range(ROUNDS)]
        ours, *theirs = map(statistics.median, zip(*rounds, strict=True))
        beside = zip(contenders[1:], theirs, strict=True)
        yield f"{title}: {ours:.2f}" + "".join(
            f"; LangGraph {n} {t:.2f} ({t / ours:.1f}x)" for n, t in beside
        )
