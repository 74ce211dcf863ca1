"""What a released format stored opens whole. Each folder of stored/ has one paused run."""

import json
import shutil
from pathlib import Path

import pytest

STORED = sorted(Path(__file__).parent.with_name("stored").iterdir())


@pytest.mark.parametrize("stored", STORED, ids=lambda path: path.name)
def test_a_stored_run_is_shown_and_goes_on(either_mode, stored, request):
    folder, [events] = either_mode, stored.glob("*.jsonl")
    folder.write(f"_/events/{events.name}", events.read_bytes())
    if folder.embedded:
        state = folder.root / "state/agentd/runs" / events.stem
        state.mkdir(parents=True)
        shutil.copy(stored / "keys.json", state)
        origin = json.loads((stored / "run.json").read_text())
        here = {"root": str(folder.path), "home": str(folder.path / "_")}
        (state / "run.json").write_text(json.dumps(origin | here))
    else:
        for command in json.loads((stored / "keys.json").read_text()):
            if command[0] != "XGROUP":  # the worker makes its own
                request.getfixturevalue("redis").client.execute_command(*command)
    assert "paused" in folder.agentd("ls") and "Which colour?" in folder.agentd("show", "asker")
    folder.agentd("send", "asker", "teal")
    outcome = folder.run(events.stem, command="resume")
    assert (outcome["result"], outcome["model_calls"]) == ("painted", 7)
