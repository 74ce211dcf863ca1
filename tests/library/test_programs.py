"""Programs: Python code as a run's root, which pays only for what is new when it runs again."""

import asyncio
import re
import threading

import pytest

from agentd import Agent, AgentdError, Client, Failed, Paused
from support.invariants import check_events
from support.model import MODEL, Error, Say
from support.stack import soon


def item_of(request):
    return re.search(r"\[(\w+)\]", request.task)[1]


@pytest.fixture
def echo(model):
    model.script = lambda request: item_of(request)
    return Agent("You repeat.", model=MODEL)


async def ask_all(client, agent, items, **options):
    async with client.program("job", **options) as program:
        asks = (program.ask(agent, f"[{item}]") for item in items)
        return await asyncio.gather(*asks, return_exceptions=True), program.run


async def test_only_new_changed_and_failed_asks_are_paid_for(client, model, echo):
    model.script = lambda r: Error(400) if item_of(r) == "bad" else item_of(r)
    items = [*map(str, range(30)), "twice", "twice", "bad"]
    (*results, failure), first = await ask_all(client, echo, items)
    assert results == items[:-1]
    assert isinstance(failure, Failed)
    check_events([event async for event in first.events()])
    model.requests.clear()
    model.script = lambda request: item_of(request)
    items = ["new", "twice", *reversed(items[1:])]
    results, second = await ask_all(client, echo, items)
    assert results == items
    assert sorted(map(item_of, model.requests)) == ["bad", "new", "twice"]
    assert second.id != first.id
    await ask_all(client, echo, ["0"])  # which the run before did not ask for
    assert len(model.requests) == 3
    await ask_all(client, Agent("You say it again.", model=MODEL), ["0"])
    assert len(model.requests) == 4


async def test_a_start_that_is_cut_short_loses_no_result(here, model, echo):
    def bound_runs():
        return [
            path.readlink() for path in here.root.glob("state/agentd/keys/*") if path.is_symlink()
        ]

    async def run_it():
        async with Client.connect() as client:
            return (await ask_all(client, echo, ["a"]))[0]

    await run_it()
    first, cut_short = bound_runs(), asyncio.create_task(run_it())
    while bound_runs() == first:
        await asyncio.sleep(0)
    cut_short.cancel()
    await asyncio.wait([cut_short])
    assert await run_it() == ["a"]
    assert len(model.requests) == 1


async def test_the_cap_pauses_it_and_a_higher_one_finishes_it(mode, model, echo):
    model.script = lambda request: Say(item_of(request), tokens=1000)
    items = list(map(str, range(12)))
    async with Client.connect() as client:
        results, first = await ask_all(client, echo, items, cost_limit=0.1)
        assert (await first.result()).reason == "cost_limit"
    assert {type(result) for result in results} == {str, Paused}
    assert model.usd <= 0.1
    async with Client.connect() as client:
        results, second = await ask_all(client, echo, items, cost_limit=1)
        assert (await second.result()).cost_usd == pytest.approx(model.usd)
    assert (results, second.id) == (items, first.id)
    assert len(model.requests) == 12


async def test_asks_that_an_edit_has_dropped_are_not_begun(client, model, echo):
    await ask_all(client, echo, ["old", "kept"], cost_limit=0)
    results, run = await ask_all(client, echo, ["kept"], cost_limit=1)
    assert results == list(map(item_of, model.requests)) == ["kept"]
    assert (await run.result()).status == "completed"


async def test_an_ask_that_was_given_up_leaves_its_child_to_the_next(client, model, echo):
    gate = threading.Event()
    model.script = lambda request: Say("slow", until=gate)
    async with client.program("job") as program:
        impatient = asyncio.create_task(program.ask(echo, "[a]"))
        await soon(lambda: model.open)
        impatient.cancel()
        gate.set()
        assert await program.ask(echo, "[a]") == "slow"
    assert len(model.requests) == 1


async def test_a_second_live_program_is_refused(client, echo):
    async with client.program("job") as program, Client.connect() as other:
        with pytest.raises(AgentdError, match="running already"):
            await ask_all(other, echo, ["a"])
        assert await program.ask(echo, "[b]") == "b"


async def test_a_script_never_answers_for_the_real_model(client, echo):
    assert (await ask_all(client, echo, ["a"], script=[{"replies": ["fake"]}]))[0] == ["fake"]
    assert (await ask_all(client, echo, ["a"]))[0] == ["a"]


async def test_cancelling_the_run_ends_its_asks_and_keeps_its_results(client, model, echo):
    gate = threading.Event()
    model.script = lambda r: Say(item_of(r), until=gate if item_of(r) == "b" else None)
    async with client.program("job") as program:
        await program.ask(echo, "[a]")
        slow = asyncio.create_task(program.ask(echo, "[b]"))
        await soon(lambda: len(model.requests) == 2)
        await program.run.cancel()
        with pytest.raises(AgentdError, match="cancelled"):
            await slow
    gate.set()
    assert (await ask_all(client, echo, "ab"))[0] == ["a", "b"]
    assert list(map(item_of, model.requests)) == ["a", "b", "b"]


DOOMED = f"""
import asyncio, agentd
async def main():
    echo = agentd.Agent("You repeat.", model="{MODEL}")
    async with agentd.Client.connect() as client, client.program("job") as program:
        await asyncio.gather(*(program.ask(echo, f"[{{item}}]") for item in "ab"))
asyncio.run(main())
"""


async def test_the_asks_of_a_killed_program_finish_in_a_cluster(in_a_cluster, model, echo, python):
    gate, client = threading.Event(), in_a_cluster.client
    model.script = lambda request: Say(item_of(request), until=gate)
    doomed = python("-c", DOOMED)
    await soon(lambda: model.open == 2)
    doomed.kill()
    gate.set()
    [run] = await client.runs()
    outcome = await in_a_cluster.outcome(run)
    assert (outcome.status, outcome.reason, outcome.model_calls) == ("paused", "program", 2)
    results, again = await ask_all(client, echo, "ba")
    assert (results, again.id, len(model.requests)) == (["b", "a"], run.id, 2)


@pytest.mark.parametrize("keys", [{}, {"isolation": "worktree"}], ids=["shared", "isolated"])
async def test_its_agents_change_files_and_create_children(here, keys):
    here.repository({"old.txt": "old"})
    writes = {"calls": [{"write": {"path": "new.txt", "content": "new"}}]}
    creates = {"calls": [{"create": {"task": "HELP"}}, {"wait": {}}]}
    script = [{"when": "HELP", "replies": [writes, "written"]}, {"replies": [creates, "done"]}]
    writer = Agent("You write.", tools=["write", "create"], **keys)
    async with Client.connect() as client, client.program("job", script=script) as program:
        assert await program.ask(writer) == "done"
    assert (await program.run.result()).changed_files == ("new.txt",)
    assert here.read("new.txt") == "new"
