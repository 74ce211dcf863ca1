"""An embedded run can be stopped while its batch is under way."""

import signal

import pytest

from support.processes import eventually


@pytest.fixture
def stopped(folder, model):
    """The id of a run that was interrupted while it waited for its batch."""
    model.batches.may_end.clear()
    process = folder.start("run", folder.task(), "--batch")
    eventually(lambda: model.batches.polls)
    process.send_signal(signal.SIGINT)
    folder.finish(process, 130)
    return next((folder.path / "_/events").glob("*.jsonl")).stem


def test_resume_collects_the_results(folder, model, stopped):
    model.batches.may_end.set()
    assert folder.finish(folder.start("resume", stopped)).strip() == "ok"
    assert len(model.requests) == 1


def test_cancel_cancels_the_batch(folder, model, stopped):
    folder.finish(folder.start("cancel", stopped))
    assert model.batches.created[0].cancelled
