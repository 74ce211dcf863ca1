"""Functions as tools: they run in the program that defines them, and at most once."""

import asyncio
import functools
import json
import threading
from datetime import date

import pytest
from pydantic import BaseModel

import agentd
from agentd import Agent, AgentdError, Client
from support.model import MODEL, call, in_turn
from support.stack import soon


class Verdict(BaseModel):
    refunded: bool


def texts(request):
    return [result["content"] for result in request.results]


async def test_arguments_are_checked_and_the_result_has_its_type(client, model):
    @agentd.tool
    def order(id: int, call: agentd.Call, since: date = date.min, json: bool = False) -> dict:
        """Look up an order."""
        return {7: {"year": since.year, "for": call.data["customer"], "by": call.actor_id}}[id]

    @agentd.tool(idempotent=True)
    async def read() -> str:
        return ""

    model.script = in_turn(
        [
            call("order", id=7, since="2020-01-02"),
            call("order", id=8),
            call("order", id="seven"),
            call("order", id=7, call="mine"),
            call("read"),
        ],
        '{"refunded": false}',
    )
    agent = Agent("You triage.", tools=[order, read], output=Verdict, model=MODEL)
    run = await client.submit(agent, "Where is it?", data={"customer": "ada"})
    assert (await run.result()).result == Verdict(refunded=False)
    found, missing, mistyped, unknown, _ = texts(model.requests[1])
    assert json.loads(found) == {"year": 2020, "for": "ada", "by": run.root_id}
    assert model.requests[1].errors == [missing, mistyped, unknown]
    assert missing == "KeyError: 8"
    assert "id: Input should be a valid integer" in mistyped
    offered = {tool["name"]: tool for tool in model.requests[0].body["tools"]}
    assert model.requests[0].tools == {"order", "read"}
    assert offered["order"]["description"] == "Look up an order."
    assert set(offered["order"]["input_schema"]["properties"]) == {"id", "since", "json"}
    assert offered["read"]["input_schema"]["properties"] == {}


async def test_a_decorator_above_the_tools_own_keeps_its_approval(client, model):
    ran = []

    def logged(function):
        @functools.wraps(function)
        def wrapper(*arguments, **keywords):
            ran.append("logged")
            return function(*arguments, **keywords)

        return wrapper

    @logged
    @agentd.tool(approve=True)
    async def refund(id: int) -> None:
        ran.append(id)

    model.script = in_turn(call("refund", id=7), "done")
    run = await client.submit(Agent("Go.", tools=[refund], model=MODEL))
    assert (await run.result()).reason == "approval"
    assert ran == []
    await run.decide(run.root_id, approved=True)
    await run.result()
    assert ran == ["logged", 7]


async def test_the_model_cannot_fill_in_a_call_that_is_optional(client, model):
    def whose(call: agentd.Call | None = None) -> str:
        return call.data

    made_up = {"id": "1", "run_id": "1", "actor_id": "1", "data": "bob"}
    model.script = in_turn([call("whose"), call("whose", call=made_up)], "done")
    await (await client.submit(Agent("Go.", tools=[whose], model=MODEL), data="ada")).result()
    assert texts(model.requests[1])[0] == "ada"
    assert "Extra inputs are not permitted" in model.requests[1].errors[0]


async def test_a_function_whose_next_finds_nothing_gives_an_error(client, model):
    def first() -> str:
        return next(iter(()))

    model.script = in_turn(call("first"), "done")
    await (await client.submit(Agent("Go.", tools=[first], model=MODEL))).result()
    assert "StopIteration" in model.requests[1].errors[0]


async def test_a_task_does_not_get_the_functions_of_an_earlier_agent(client, model):
    def read() -> str:
        return "the agent's own"

    first = await client.submit(text="Go.", key="k")
    await (await client.submit(Agent("Go.", tools=[read], model=MODEL))).result()
    assert (await client.submit(text="Go.", key="k")).id == first.id
    await first.result()


FORKS = """
import multiprocessing, agentd

def one() -> int:
    return 1

def work(_):
    script = [{"replies": [{"calls": [{"one": {}}]}, "done"]}]
    return agentd.run(agentd.Agent("Go.", tools=[one]), script=script).result

print(work(0))
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(*pool.map(work, [1]))
"""


def test_a_forked_process_runs_plain_functions_too(folder, python):
    assert folder.finish(python("-c", FORKS), seconds=60).split() == ["done", "done"]


async def test_reads_that_block_run_together_and_stall_nothing(client, model):
    all_three = threading.Barrier(3, timeout=20)

    @agentd.tool(read_only=True)
    def meet(name: str) -> str:
        all_three.wait()
        return name

    model.script = in_turn([call("meet", name=name) for name in "abc"], "done")
    await (await client.submit(Agent("Go.", tools=[meet], model=MODEL))).result()
    assert texts(model.requests[1]) == ["a", "b", "c"]


async def test_an_approval_outlives_the_client_that_asked(mode, model):
    refunds = []

    @agentd.tool(approve=True)
    def refund(id: int) -> str:
        refunds.append(id)
        return "refunded"

    model.script = in_turn(call("refund", id="seven"), call("refund", id=7), "done")
    async with Client.connect() as client:
        run = await client.submit(Agent("Go.", tools=[refund], model=MODEL))
        assert (await run.result()).status == "paused"
    async with Client.connect(tools=[refund]) as client:
        run = await client.run(run.id)
        [asked] = await run.waiting()
        assert (asked.kind, asked.tool, asked.input) == ("approval", "refund", {"id": 7})
        assert refunds == []
        await client.decide(asked.actor_id, approved=True)
        assert (await run.result()).result == "done"
        assert await run.waiting() == []
    assert refunds == [7]


async def test_a_call_that_nobody_serves_waits_until_somebody_does(in_a_cluster, model):
    @agentd.tool(approve=True)
    def ping() -> str:
        return "pong"

    model.script = in_turn(call("ping"), "done")
    async with Client.connect() as client:
        run = await client.submit(Agent("Go.", tools=[ping], model=MODEL))
        await run.result()
    run = await in_a_cluster.client.run(run.id)
    await run.decide(run.root_id, approved=True)
    async for event in run.events():
        if event.get("waiting_for") == "function":
            break
    assert event["detail"] == "ping"
    async with Client.connect(tools=[ping]):
        assert (await in_a_cluster.outcome(run)).result == "done"
    assert texts(model.requests[1]) == ["pong"]


async def test_each_client_gets_the_calls_of_its_own_runs(in_a_cluster, model):
    def agent_of(owner):
        def whose() -> str:
            return owner

        return Agent("Go.", tools=[whose], model=MODEL)

    async def ask(client, owner):
        runs = [await client.submit(agent_of_owner[owner]) for _ in range(5)]
        return {(await run.result()).result for run in runs}

    agent_of_owner = {owner: agent_of(owner) for owner in "ab"}
    model.script = lambda request: texts(request)[0] if request.step else call("whose")
    async with Client.connect() as a, Client.connect() as b:
        assert await asyncio.gather(ask(a, "a"), ask(b, "b")) == [{"a"}, {"b"}]


async def test_a_function_that_a_client_adds_later_gets_its_first_call(in_a_cluster, model):
    def agent_of(owner):
        def whose() -> str:
            return owner

        return Agent("Go.", tools=[whose], model=MODEL)

    model.script = lambda request: texts(request)[0] if request.step else call("whose")
    async with Client.connect(tools=[fine]) as a, Client.connect() as b:
        for client, owner in ((b, "b"), (a, "a")):
            assert (await (await client.submit(agent_of(owner))).result()).result == owner


BLOCKS_ITS_LOOP = f"""
import time, agentd

@agentd.tool(read_only=True)
async def slow() -> str:
    print("called")
    time.sleep(10)  # longer than a claim lasts
    return "returned"

print(agentd.run(agentd.Agent("Go.", tools=[slow], model="{MODEL}")).result)
"""


async def test_a_function_that_blocks_the_loop_runs_once(in_a_cluster, folder, model, python):
    model.script = lambda request: texts(request)[0] if request.step else call("slow")
    printed = await asyncio.to_thread(folder.finish, python("-c", BLOCKS_ITS_LOOP), seconds=60)
    assert printed.split() == ["called", "returned"]


DIES_IN_ITS_CALLS = f"""
import asyncio, os, sys, agentd

def note(call):
    with open("calls.txt", "a") as file:
        print(call.id, file=file)
    return asyncio.sleep(float(sys.argv[1]), "returned")

@agentd.tool
async def once(call: agentd.Call) -> str:
    return await note(call)

@agentd.tool(idempotent=True)
async def again(call: agentd.Call) -> str:
    return await note(call)

async def main():
    agent = agentd.Agent("Go.", tools=[once, again], model="{MODEL}")
    async with agentd.Client.connect() as client:
        runs = [await client.submit(agent, name, key=name) for name in ("once", "again")]
        for run in runs:
            print((await run.result()).result[:11])

asyncio.run(main())
"""


async def test_a_kill_repeats_only_the_call_that_is_safe_to_repeat(mode, folder, model, python):
    def calls():
        file = folder.path / "calls.txt"
        return file.read_text().split() if file.exists() else []

    model.script = lambda r: (
        texts(r)[0] if r.step else call("once" if "\nonce" in r.task else "again")
    )
    doomed = python("-c", DIES_IN_ITS_CALLS, "600")
    await soon(lambda: len(calls()) == 2)
    doomed.kill()
    printed = await asyncio.to_thread(folder.finish, python("-c", DIES_IN_ITS_CALLS, "0"))
    assert printed.split() == ["interrupted", "returned"]
    assert len(calls()) == 3
    assert calls()[2] in calls()[:2]


APP = '''
import agentd, rates

@agentd.tool
def rate(of: str) -> float:
    """A rate."""
    return rates.RATES[of]
'''


@pytest.fixture
def app(folder):
    folder.write("rates.py", "RATES = {'eur': 1.25}")
    return folder.write("shop.py", APP).removesuffix(".py")


def test_run_serves_an_app_and_protects_its_source(folder, model, app):
    changes = [call("write", path=path, content="x") for path in ("shop.py", "rates.py", "new.py")]
    model.script = in_turn([call("rate", of="eur"), *changes], "done")
    folder.agentd("run", folder.task(tools=["rate", "write"]), code=2)
    assert 'unknown tool "rate"' in folder.stderr
    assert "tools: rate, write" in folder.agentd("check", "task.md", "--app", app)
    assert folder.run("task.md", "--app", app)["changed_files"] == ["new.py"]
    assert texts(model.requests[1])[0] == "1.25"
    assert folder.read("shop.py") == APP


async def test_a_runner_serves_an_app_for_a_workflow(in_a_cluster, folder, model, app):
    model.script = lambda r: (
        str(sorted(r.tools & {"rate"}))
        if "B" in r.task.split()
        else (texts(r)[0] if r.step else call("rate", of="eur"))
    )
    steps = [{"name": "a", "prompt": "A", "tools": ["rate"]}, {"name": "b", "prompt": "B"}]
    folder.write("flow.yaml", json.dumps({"model": MODEL, "steps": steps}))
    folder.service("runner", "--app", app)
    run_id = await asyncio.to_thread(folder.agentd, "run", "flow.yaml", "--app", app, "--detach")
    outcome = await in_a_cluster.outcome(await in_a_cluster.client.run(run_id.strip()))
    assert texts(model.requests[1]) == ["1.25"]
    assert outcome.result == "[]"  # a step that does not name it does not have it


def no_hints(id): ...
def any_number(*ids: int): ...
def not_json(lock: threading.Thread): ...
def fine(id: int): ...
def method(self, id: int): ...
def bad_hint(id: "json.Absent"): ...


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        (lambda: agentd.tool(no_hints), '"id" of the tool "no_hints" has no type hint'),
        (lambda: agentd.tool(any_number), "Name each"),
        (lambda: agentd.tool(not_json), "cannot write as JSON"),
        (lambda: agentd.tool(method), "is a method"),
        (lambda: agentd.tool(bad_hint), "type hints of the tool"),
        (lambda: Agent("Go.", output={"type": "object"}), "as `output_schema`"),
        (lambda: agentd.tool(lambda: 1), "made with `def`"),
        (lambda: Agent("Go.", tools=[fine, fine]), 'named "fine"'),
        (lambda: Agent("Go.", tools=["raed"]), 'Agent: unknown tool "raed". Did you mean "read"'),
        (lambda: Agent("Go.", max_token=5), 'Did you mean "max_tokens"'),
        (lambda: Agent("Go.", output=threading.Thread), "pydantic can validate"),
        (lambda: Agent("Go.", cost_limit=-1), "cost_limit"),
        (lambda: agentd.run(Agent("Go.")), "async with"),
    ],
)
async def test_a_mistake_is_reported_with_its_fix(mistake, said):
    with pytest.raises(AgentdError) as raised:
        mistake()
    assert said in str(raised.value)
