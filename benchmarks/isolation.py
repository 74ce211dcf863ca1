"""How long a private copy and its merge take, in a repository of 5,000 files."""

import json
import statistics
import time
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from rig import PLENTY, Rig, rig

_FILES, _PACKAGE_FILES = 5000, 5000
_ROUNDS = 5
_READ = {"prompt": "TURNS 1 ${{ item }}"}
_EDIT = {"shell": 'echo changed >> "src/$((N % 25))/$N/$N.py"', "env": {"N": "${{ item }}"}}


class Seconds(NamedTuple):
    """The first two count from the end of the step before, which is when the actors are due."""

    ready: float  # until the last of the actors exists, which it does only once its copy does
    first_calls: list[float]  # until each one's first tool call has ended
    merges: list[float]


def _plant(on: Rig) -> None:
    for number in range(_FILES):
        on.write(f"src/{number % 25}/{number % 250}/{number}.py", f"value = {number}\n" * 300)
    for number in range(_PACKAGE_FILES):
        on.write(f".venv/lib/python3/site-packages/{number % 500}/{number}.py", "")
    on.write(".venv/pyvenv.cfg", "")
    on.repository({".gitignore": ".venv\n"})
    on.git("add", "-A")
    on.git("commit", "-qm", "all")
    on.git("config", "user.name", "Some User")
    on.git("config", "user.email", "user@example.com")
    time.sleep(2)


def _seconds(
    on: Rig, step: dict[str, Any], actors: int, *options: str, at_once: int = 50
) -> Seconds:
    each = {"name": "each", "for_each": f"${{{{ range({actors}) }}}}", "max_parallel": at_once}
    before = {"name": "before", "prompt": "With this, importing the SDK is not counted."}
    process = on.start("run", on.steps([before, {**step, **each}]), "--json", "--quiet", *options)
    outcome = json.loads(on.finish(process, seconds=900))
    assert len(outcome["changed_files"]) == (actors if "shell" in step else 0)
    moments = partial(_moments, on.events(outcome["run_id"]))
    due = moments("actor_complete")[0]
    merges = zip(moments("tool_call", "merge"), moments("tool_result", "merge"), strict=True)
    return Seconds(
        moments("actor_create")[-1] - due,
        [ended - due for ended in moments("tool_result", "read", "bash")],
        [ended - began for began, ended in merges],
    )


def _created_by_an_agent(on: Rig, children: int) -> float:
    """From the reply that asks for them until the last exists."""
    capabilities = {"cost_limit": 100_000, "create_limit": children}
    task = on.task(f"CREATE {children}", **PLENTY | {"capabilities": capabilities})
    outcome = json.loads(on.finish(on.start("run", task, "--json", "--quiet"), seconds=900))
    assert outcome["actors"] == children + 1
    events = on.events(outcome["run_id"])
    return _moments(events, "actor_create")[-1] - _moments(events, "model_call")[0]


def _moments(events: list[dict[str, Any]], kind: str, *tools: str) -> list[float]:
    chosen = (e for e in events if e["type"] == kind and e.get("tool") in (tools or [None]))
    return [datetime.fromisoformat(event["timestamp"]).timestamp() for event in chosen]


def _spread(seconds: list[float]) -> str:
    return f"{statistics.median(seconds):.2f} s, at most {max(seconds):.2f} s"


def isolation() -> Iterator[str]:
    with rig() as on:
        _plant(on)
        read, edit = ({**step, "isolation": "worktree"} for step in (_READ, _EDIT))
        yield f"the first copy ever in a workspace is ready after {_seconds(on, edit, 1).ready:.2f} s"
        alone = [_seconds(on, edit, 1) for _ in range(_ROUNDS)]
        yield f"one copy is ready after {_spread([run.ready for run in alone])}"
        yield f"a merge, with one actor at a time: {_spread(_seconds(on, edit, 10, at_once=1).merges)}"
        for name, shared, isolated in (("read", _READ, read), ("command", _EDIT, edit)):
            without = [_seconds(on, shared, 50) for _ in range(_ROUNDS)]
            runs = [_seconds(on, isolated, 50) for _ in range(_ROUNDS)]
            yield f"50 copies for a {name} are all ready after {_spread([r.ready for r in runs])}"
            yield f"  the last {name} has ended after {_spread([r.first_calls[-1] for r in runs])}"
            yield f"  with no isolation: {_spread([r.first_calls[-1] for r in without])}"
        merges = [seconds for run in runs for seconds in run.merges]
        slow = sum(seconds > 0.3 for seconds in merges) / len(merges)
        yield f"a merge, with 50 at once: {_spread(merges)}; {slow:.0%} take over 0.3 s"
        yield f"a merge, with 50 at once of 200: {_spread(_seconds(on, edit, 200).merges)}"
        checked = _seconds(on, {**edit, "verify": "true"}, 10, at_once=1)
        yield f"a merge with `verify: true`, one at a time: {_spread(checked.merges)}"
        yield f"50 copies on a branch are ready after {_seconds(on, edit, 50, '--branch', 'b').ready:.2f} s"
        yield f"50 that an agent creates are ready after {_created_by_an_agent(on, 50):.2f} s"
        on.cluster()
        _seconds(on, edit, 1)  # its saved work lies elsewhere
        in_a_cluster = _seconds(on, edit, 50)
        yield f"50 in a cluster, which keeps no layer, are ready after {in_a_cluster.ready:.2f} s"
        yield f"  and a merge takes {_spread(in_a_cluster.merges)}"
        del on.env["AGENTD_REDIS_URL"]
        on.env["AGENTD_FULL_COPIES"] = "1"
        last = _seconds(on, read, 50).first_calls[-1]
        yield f"50 full copies: the last read has ended after {last:.2f} s"
