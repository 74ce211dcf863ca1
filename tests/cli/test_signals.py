"""A terminal that closes, a reader that leaves, and a machine that sleeps."""

import asyncio
import os
import signal
import subprocess
import threading
import time

from agentd.store import queries
from agentd.store.connection import Connection
from support.model import Say, call, in_turn
from support.processes import AGENTD, eventually
from support.terminal import Terminal


def test_closing_the_terminal_lets_the_calls_finish_and_pauses(folder, model):
    gate = threading.Event()
    model.script = in_turn(Say(call("glob", pattern="*"), until=gate), "done")
    with Terminal(folder, "run", folder.task()) as terminal:
        eventually(lambda: model.open and terminal.text.strip())
    for _ in ("the kernel", "the shell"):
        terminal.process.send_signal(signal.SIGHUP)
        time.sleep(0.5)  # in which the view is drawn again
    gate.set()
    assert terminal.process.wait(30) == 130
    outcome = folder.run("run-", command="resume")
    assert (outcome["result"], outcome["unconfirmed_usd"]) == ("done", 0)


def test_under_nohup_a_run_goes_on(folder, model):
    gate = threading.Event()
    model.script = in_turn(Say(call("glob", pattern="*"), until=gate), "done")
    nohup = {"preexec_fn": lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)}
    process = folder.start("run", folder.task(), **nohup)
    eventually(lambda: model.open)
    process.send_signal(signal.SIGHUP)
    gate.set()
    assert folder.finish(process) == "done\n"


def test_a_closed_standard_output_does_not_change_the_exit_code(folder):
    reader, writer = os.pipe()
    os.close(reader)
    pausing = folder.start("run", folder.task(), "--json", "--cost-limit", "0.0001", stdout=writer)
    os.close(writer)
    folder.finish(pausing, code=3)
    closed = ["sh", "-c", f"{AGENTD} run task.md <&- >&- 2>&-"]
    assert subprocess.run(closed, cwd=folder.path, env=folder.env).returncode == 0


async def test_time_spent_suspended_does_not_count_as_an_outage(redis):
    async with Connection.open(redis.url, patience=4) as connection:
        redis.process.send_signal(signal.SIGSTOP)
        reading = asyncio.create_task(queries.run_ids(connection))
        await asyncio.sleep(0.1)
        time.sleep(4.5)  # the event loop stands still, as in a suspended process
        await asyncio.sleep(0.1)
        redis.process.send_signal(signal.SIGCONT)
        assert await reading == []
