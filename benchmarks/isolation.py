"""How long a private copy and its merge take, in a repository of 5,000 files."""

import json
import statistics
import time
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

from rig import Rig, rig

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
    time.sleep(2)


def _seconds(on: Rig, step: dict[str, Any], actors: int, at_once: int = 50) -> Seconds:
    each = {"name": "each", "for_each": f"${{{{ range({actors}) }}}}", "max_parallel": at_once}
    before = {"name": "before", "prompt": "With this, importing the SDK is not counted."}
    process = on.start("run", on.steps([before, {**step, **each}]), "--json", "--quiet")
    outcome = json.loads(on.finish(process, seconds=900))
    assert len(outcome["changed_files"]) == (actors if "shell" in step else 0)
    events = on.events(outcome["run_id"])

    def moments(kind: str, *tools: str) -> list[float]:
        chosen = (e for e in events if e["type"] == kind and e.get("tool") in (tools or [None]))
        return [datetime.fromisoformat(event["timestamp"]).timestamp() for event in chosen]

    due = moments("actor_complete")[0]
    merges = zip(moments("tool_call", "merge"), moments("tool_result", "merge"), strict=True)
    return Seconds(
        moments("actor_create")[-1] - due,
        [ended - due for ended in moments("tool_result", "read", "bash")],
        [ended - began for began, ended in merges],
    )


def _spread(seconds: list[float]) -> str:
    return f"{statistics.median(seconds):.2f} s, at most {max(seconds):.2f} s"


def isolation() -> Iterator[str]:
    with rig() as on:
        _plant(on)
        read, edit = ({**step, "isolation": "worktree"} for step in (_READ, _EDIT))
        yield f"the first copy ever in a workspace is ready after {_seconds(on, edit, 1).ready:.2f} s"
        alone = [_seconds(on, edit, 1) for _ in range(_ROUNDS)]
        yield f"one copy is ready after {_spread([run.ready for run in alone])}"
        yield f"a merge, with one actor at a time: {_spread(_seconds(on, edit, 10, 1).merges)}"
        for name, shared, isolated in (("read", _READ, read), ("command", _EDIT, edit)):
            without = [_seconds(on, shared, 50) for _ in range(_ROUNDS)]
            runs = [_seconds(on, isolated, 50) for _ in range(_ROUNDS)]
            yield f"50 copies for a {name} are all ready after {_spread([r.ready for r in runs])}"
            yield f"  the last {name} has ended after {_spread([r.first_calls[-1] for r in runs])}"
            yield f"  with no isolation: {_spread([r.first_calls[-1] for r in without])}"
        yield f"a merge, with 50 at once: {_spread([s for run in runs for s in run.merges])}"
        yield f"a merge, with 50 at once of 200: {_spread(_seconds(on, edit, 200).merges)}"
