"""Finding embedded runs and their actors in the JSONL files, with no server."""

import re
from pathlib import Path

from agentd.actors.events import RunStarted
from agentd.backend import OnNotice, RunEnds, Target
from agentd.errors import AgentdError
from agentd_embedded.run_folder import RunFolder
from agentd_watcher import jsonl


def _files_in(home: Path) -> list[Path]:
    return list((home / "events").glob("*.jsonl"))


def list_runs(home: Path, on_notice: OnNotice) -> list[RunEnds]:
    found = []
    for file in _files_in(home):
        try:
            ends = jsonl.first_and_last(file)
        except AgentdError as error:
            on_notice(str(error))  # one bad file does not hide the other runs
            continue
        if ends and isinstance(ends[0], RunStarted):
            found.append(RunEnds(ends[0], ends[-1]))
    return found


def search(home: Path, prefix: str) -> list[Target]:
    """The runs and actors whose id begins so. Those of unfinished runs are found from anywhere."""
    elsewhere = (
        jsonl.events_file(Path(origin.home), folder.run_id)
        for folder, origin in RunFolder.all_readable()
        if not folder.finished_at()
    )
    files = {*_files_in(home), *(file for file in elsewhere if file.exists())}
    run_ids = {*RunFolder.all_ids(), *(file.stem for file in files)}
    if prefix in run_ids:
        return [Target(prefix)]
    found = [Target(run_id) for run_id in sorted(run_ids) if run_id.startswith(prefix)]
    child = re.compile(rb'"child_id": ?"(%s[^"]*)"' % prefix.encode())
    for file in files:
        found += (Target(file.stem, id.decode()) for id in child.findall(file.read_bytes()))
    return found
