"""The client: keys, waiting, listing, many followers, and embedded runs in a library."""

import asyncio
import json
import pickle
import shutil
import signal
import subprocess
import sys
import threading
from datetime import date, datetime
from uuid import UUID

import pytest
from pydantic import BaseModel, field_validator

import agentd
from agentd import Agent, AgentdError, Client
from support.model import MODEL, WAIT, Say, by_task, call, in_turn
from support.processes import REPOSITORY, processes_naming
from support.stack import soon

ASK = [call("send", to="human", payload="Which?"), WAIT]


def names_in(folder):
    return [path.name for path in folder.iterdir()]


@pytest.fixture
def plain():
    return Agent("You answer.", model=MODEL)


@pytest.fixture
def asker():
    return Agent("You ask.", tools=["send"], model=MODEL)


def test_a_test_needs_no_key_file_or_server(here, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    agent = Agent("You count.", output=list[int])
    assert agentd.run(agent, "To two.", script=[{"replies": ["[1, 2]"]}]).result == [1, 2]
    assert [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)] == handlers
    with pytest.raises(AgentdError, match="ANTHROPIC_API_KEY is not set"):
        agentd.run(agent, "To two.")


async def test_a_key_gives_one_run_also_to_clients_that_race(client, model, plain):
    async with Client.connect() as other:
        submits = (each.submit(plain, "Hi.", key="k") for each in (client, other, client, other))
        runs = await asyncio.gather(*submits)
        assert [(await run.result()).result for run in runs] == ["ok"] * 4
        assert {run.id for run in runs} == {(await other.run(key="k")).id}
        with pytest.raises(AgentdError, match="other content"):
            await other.submit(plain, "Hello.", key="k")
    again = [await runs[0].follow_up("More.", key="k2") for _ in range(2)]
    await again[0].result()
    assert again[0].id == again[1].id != runs[0].id
    assert len(model.requests) == 2


async def test_all_that_wait_are_listed_however_much_has_happened_since(stack, model):
    asks_for_a_time = [call("send", to="human", payload="Soon?"), call("wait", timeout=600)]
    model.script = by_task(EARLY=[ASK], LATE=[asks_for_a_time], BUSY=["ok"])
    steps = [
        {"name": "early", "prompt": "EARLY", "tools": ["send", "wait"]},
        {"name": "busy", "needs": [], "for_each": "${{ range(500) }}", "prompt": "BUSY"},
        {"name": "late", "needs": ["busy"], "prompt": "LATE", "tools": ["send", "wait"]},
    ]
    flow = stack.folder.path / stack.folder.write("flow.yaml", json.dumps({"steps": steps}))
    run = await stack.client.submit(flow, model=MODEL, cost_limit=1000)
    async for event in run.events():
        if event.get("waiting_for") == "answer" and event["actor_id"].startswith("late"):
            break
    assert [asked.question for asked in await run.waiting()] == ["Which?", "Soon?"]
    await run.cancel()
    assert await run.waiting() == []


async def test_a_message_with_a_key_is_sent_once(client, model, asker):
    model.script = in_turn(ASK, "done")
    run = await client.submit(asker)
    await run.result()
    [asked] = await run.waiting()
    assert (asked.kind, asked.question) == ("question", "Which?")
    assert [each.id for each in await client.runs(status="paused")] == [run.id]
    await asyncio.gather(*(client.send(asked.actor_id, "That.", key="m") for _ in range(2)))
    assert (await run.result()).result == "done"
    await run.send("That.", key="m")  # also after the actor has finished
    with pytest.raises(AgentdError, match="other content"):
        await run.send("This.", key="m")
    assert model.requests[-1].heard.count("That.") == 1
    assert await client.runs(status="paused") == []
    assert len(await client.runs()) == 1


async def test_a_result_that_does_not_fit_its_type_is_an_error(client, model):
    class Even(BaseModel):
        number: int

        @field_validator("number")
        def is_even(cls, number):
            assert number % 2 == 0, "it is odd"
            return number

    model.script = in_turn('{"number": 3}')
    with pytest.raises(AgentdError, match=r"does not fit.*it is odd"):
        await (await client.submit(Agent("Go.", output=Even, model=MODEL))).result()


@pytest.mark.parametrize(
    ("output", "miss", "fit", "result"),
    [
        (date, '"2027-02-30"', '"2027-02-28"', date(2027, 2, 28)),
        (datetime, '"tomorrow"', '"2027-02-28T10:00:00"', datetime(2027, 2, 28, 10)),
        (UUID, '"7"', f'"{UUID(int=7)}"', UUID(int=7)),
        (dict[int, str], '{"one": "a"}', '{"1": "a"}', {1: "a"}),
    ],
)
def test_the_model_is_asked_again_for_text_that_its_type_would_refuse(
    here, output, miss, fit, result
):
    assert (
        agentd.run(Agent("Go.", output=output), script=[{"replies": [miss, fit]}]).result == result
    )


async def test_messages_and_follow_ups_take_what_an_input_may_be(client, model, asker):
    class Colours(BaseModel):
        names: list[set[str]]

    colours = Colours(names=[set("edcba")])
    in_order = '{"names": [["a", "b", "c", "d", "e"]]}'  # in any process, for keys and asks
    model.script = in_turn(ASK, "done", "done again")
    run = await client.submit(asker, colours)
    await run.result()
    await run.send(colours)
    await run.result()
    await (await run.follow_up(colours)).result()
    assert model.requests[-1].heard.count(in_order) == 3


def test_the_errors_of_an_ask_can_cross_processes():
    for error in (agentd.Failed("agent-1", "refusal"), agentd.Paused("run-1", "cost_limit")):
        copy = pickle.loads(pickle.dumps(error))
        assert (type(copy), str(copy), copy.reason) == (type(error), str(error), error.reason)


async def test_a_closed_client_says_so_at_once(mode, plain):
    async with Client.connect() as client:
        run = await client.submit(plain)
        outcome = await run.result()
    assert await run.result() == outcome
    with pytest.raises(AgentdError, match="closed"):
        await run.follow_up("More.")


async def test_followers_share_one_blocking_read(in_a_cluster, model, plain):
    gate, client = threading.Event(), in_a_cluster.client
    model.script = by_task(SLOW=[Say("slow", until=gate)], QUICK=["quick"])
    runs = [await client.submit(plain, "SLOW") for _ in range(20)]
    results = asyncio.gather(*(run.result() for run in runs * 50))
    await soon(lambda: model.open == 20)
    assert (await (await client.submit(plain, "QUICK")).result()).result == "quick"
    assert in_a_cluster.redis.client.info("clients")["blocked_clients"] <= 1
    gate.set()
    assert {outcome.result for outcome in await results} == {"slow"}


async def test_embedded_runs_share_a_server_and_show_in_the_commands(here, plain):
    async with Client.connect() as client:
        runs = await asyncio.gather(*(client.submit(plain, str(n)) for n in range(20)))
        await asyncio.gather(*(run.result() for run in runs))
        [server] = names_in(here.root / "state/agentd/servers")
        await soon(lambda: here.events(runs[3].id, "run_complete"))
        assert "You answer." in await asyncio.to_thread(here.agentd, "show", runs[3].root_id)
    assert not processes_naming(server)
    shutil.rmtree(here.path / "_")
    assert here.agentd("ls").count("completed") == 20


async def test_leaving_lets_calls_finish_and_the_key_continues_the_run(here, model):
    model.script = in_turn(Say(call("glob", pattern="*"), delay=0.3), "done")
    agent = Agent("Go.", tools=["glob"], model=MODEL)
    async with Client.connect() as client:
        run = await client.submit(agent, key="k")
        await soon(lambda: model.open)
    stop = here.events(run.id)[-1]
    assert (stop["reason"], stop["model_calls"], stop["unconfirmed_usd"]) == ("interrupted", 1, 0)
    async with Client.connect() as client:
        assert (await (await client.submit(agent, key="k")).result()).result == "done"
    assert len(model.requests) == 2


async def test_a_client_takes_over_from_the_one_that_had_the_server(here, model, asker):
    model.script = in_turn(ASK, "done")
    async with Client.connect() as second:
        async with Client.connect() as first:
            await (await first.submit(asker, key="k")).result()
            run = await second.run(key="k")
        await run.send("That.")
        assert (await run.result()).result == "done"


async def test_its_key_continues_a_run_that_another_client_has_interrupted(here, model):
    model.script = in_turn(Say(call("glob", pattern="*"), delay=1), "done")
    agent = Agent("Go.", tools=["glob"], model=MODEL)
    async with Client.connect() as second:
        async with Client.connect() as first:
            await first.submit(agent, key="k")
            await second.submit(agent, key="k")
        assert (await (await second.submit(agent, key="k")).result()).result == "done"


async def test_the_command_line_answers_a_run_of_a_live_client(here, model, asker):
    model.script = in_turn(ASK, "done")
    async with Client.connect() as client:
        run = await client.submit(asker)
        await soon(lambda: here.events(run.id, "run_pause"))
        await asyncio.to_thread(here.agentd, "send", run.root_id, "That.")
        assert (await run.result()).result == "done"
        await soon(lambda: here.events(run.id, "run_complete"))
        await asyncio.to_thread(here.agentd, "rm", run.id)
        assert await client.runs() == []


async def test_retention_frees_the_key_and_the_shared_server(here, plain, monkeypatch):
    monkeypatch.setenv("AGENTD_RETENTION", "0")
    runs = []
    for _ in range(2):
        async with Client.connect() as client:
            runs.append(await client.submit(plain, key="k"))
            await runs[-1].result()
    assert names_in(here.root / "state/agentd/runs") == [runs[1].id] != [runs[0].id]
    assert len(names_in(here.root / "state/agentd/servers")) == 1
    assert set(names_in(here.path / "_/actors")) == {".gitignore", runs[1].root_id}


def test_importing_the_package_imports_nothing_slow(python, folder):
    code = "import sys, agentd; print({'pydantic', 'redis', 'msgspec', 'asyncio'} & {*sys.modules})"
    assert folder.finish(python("-c", code)) == "set()\n"


@pytest.mark.parametrize(
    "unsaved",
    [
        "file = open('saved', 'w'); file.write('it')",
        "class Saver:\n  def __del__(self, open=open): open('saved', 'w').write('it')\nsaver = Saver()",
    ],
    ids=["an open file", "a finalizer"],
)
def test_what_python_saves_at_exit_is_still_saved(python, folder, unsaved):
    code = (
        f"import agentd\n{unsaved}\nagentd.run(agentd.Agent('Go.', model='{MODEL}'))\ndef f(): ..."
    )
    folder.finish(python("-c", code))
    assert folder.read("saved") == "it"


def test_a_type_checker_knows_the_result(tmp_path):
    (tmp_path / "user.py").write_text("""
from typing import Any, assert_type
import agentd

class Verdict: ...

@agentd.tool(read_only=True)
def order(id: int) -> list[str]:
    return []

triage = agentd.Agent("Go.", tools=[order, "read"], output=Verdict)
assert_type(order(7), list[str])
assert_type(agentd.run(triage, "Hi.").result, Verdict)
assert_type(agentd.run(agentd.Agent("Go.", output=list[int])).result, list[int])
assert_type(agentd.run(agentd.Agent("Go."), cost_limit=1).result, str)
assert_type(agentd.run("task.md").result, Any)

async def main(client: agentd.Client, program: agentd.Program) -> None:
    assert_type((await (await client.submit(triage)).result()).result, Verdict)
    assert_type(await program.ask(triage, [1]), Verdict)
""")
    command = [sys.executable, "-m", "mypy", str(tmp_path / "user.py")]
    checked = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout
