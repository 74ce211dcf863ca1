"""What the commands make of piped input, and of files that change after a run has begun."""

import pytest

from support.model import Say, in_turn


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_piped_input_that_is_not_utf8_is_refused(folder, model, encoding):
    with (folder.path / folder.write("in.txt", "café".encode(encoding))).open() as piped:
        folder.finish(folder.start("run", folder.task(), stdin=piped), code=2)
    assert "piped input is not UTF-8" in folder.stderr
    assert not model.requests


def test_resume_and_retry_name_only_the_files_that_have_changed(folder, model):
    model.script = in_turn(Say("no", stop="refusal"), "done")
    folder.task()
    flow = folder.write("flow.yaml", "steps: [{name: a, run: task.md}]")
    paused = folder.run(flow, "--cost-limit", "0", code=3)["run_id"]
    folder.task("Edited.")
    folder.agentd("resume", paused, "--cost-limit", "5", "--quiet", code=1)
    assert "task.md differs" in folder.stderr
    assert "flow.yaml" not in folder.stderr
    folder.agentd("retry", paused, "--quiet")
    assert "task.md differs" in folder.stderr
    assert "Edited" not in model.requests[-1].task
