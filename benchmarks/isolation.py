"""How long a private copy and its merge take, in a repository of 5,000 files."""

import json
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

from rig import Rig, rig

_FILES, _PACKAGE_FILES = 5000, 5000


def _plant(on: Rig) -> None:
    for number in range(_FILES):
        on.write(f"src/{number % 25}/{number % 250}/{number}.py", f"value = {number}\n" * 300)
    for number in range(_PACKAGE_FILES):
        on.write(f".venv/lib/python3/site-packages/{number % 500}/{number}.py", "")
    on.write(".venv/pyvenv.cfg", "")
    on.repository({".gitignore": ".venv\n"})
    on.git("add", "-A")
    time.sleep(2)


def _seconds(on: Rig, actors: int, at_once: int) -> tuple[list[float], list[float]]:
    """For each actor: from its creation until its first command has ended, and its merge."""
    step = {"name": "edit", "shell": 'echo changed >> "src/$((N % 25))/$N/$N.py"'}
    each = {"for_each": f"${{{{ range({actors}) }}}}", "env": {"N": "${{ item }}"}}
    file = on.steps([{**step, **each, "isolation": "worktree", "max_parallel": at_once}])
    outcome = json.loads(on.finish(on.start("run", file, "--json", "--quiet"), seconds=900))
    assert len(outcome["changed_files"]) == actors
    moments: defaultdict[str, dict[tuple[str, str | None], float]] = defaultdict(dict)
    for event in on.events(outcome["run_id"]):
        at = datetime.fromisoformat(event["timestamp"]).timestamp()
        moments[event["actor_id"]][event["type"], event.get("tool")] = at
    del moments[outcome["root_id"]]
    return (
        [at["tool_result", "bash"] - at["actor_create", None] for at in moments.values()],
        [at["tool_result", "merge"] - at["tool_call", "merge"] for at in moments.values()],
    )


def isolation() -> Iterator[str]:
    with rig() as on:
        _plant(on)
        _seconds(on, 1, 1)  # the first run in a workspace also fills its saved work
        (first, *later), merges = _seconds(on, 6, 1)
        yield f"a run's first private copy, with one command in it: {first:.2f} s"
        yield f"each later one: {statistics.median(later):.2f} s"
        yield f"a merge: {statistics.median(merges):.2f} s"
        copies, merges = _seconds(on, 50, 50)
        yield f"50 at once: the first is ready after {min(copies):.2f} s, the last after {max(copies):.2f} s"
        yield f"50 at once: a merge takes {statistics.median(merges):.2f} s, at most {max(merges):.2f} s"
