"""A run that reuses an earlier one pays only for what differs, and is never stale."""

import asyncio
import random
import re

import pytest

from support.model import MODEL, THOUGHT, WAIT, Say, by_task, call, in_turn


def reviews(items, report="REPORT"):
    return f"""
model: {MODEL}
steps:
  - {{name: each, for_each: {items}, prompt: 'READ ${{{{ item }}}}.txt'}}
  - {{name: report, prompt: {report}, tools: []}}
"""


def review(request):
    if not (file := re.search(r"READ (\S+)", request.task)):
        return [THOUGHT, "report on " + " ".join(re.findall(r"\btext-\w+", request.task))]
    if not request.step:
        return [THOUGHT, call("read", path=file[1])]
    return [THOUGHT, re.search(r"\btext-\w+", request.latest)[0]]


@pytest.fixture
def start_again(stack):
    async def start_again(file="task.md", **options):
        options = {"reuse": stack.last.id} | options
        stack.last = await stack.client.submit(stack.folder.path / file, **options)
        return stack.last

    return start_again


@pytest.fixture
def again(stack, model, start_again):
    async def again(file="task.md", **options):
        """Runs the file with reuse of the last run. `model.requests` has only this run's."""
        model.requests.clear()
        return await stack.outcome(await start_again(file, **options))

    return again


def reasons(stack):
    return sorted(event["reason"] for event in stack.of_type("reuse_end"))


def test_a_workflow_pays_only_for_the_step_that_was_edited(either_mode, model):
    folder, model.script = either_mode, review
    for name in "ab":
        folder.write(f"{name}.txt", f"text-{name}")
    folder.agentd("run", folder.write("flow.yaml", reviews("[a, b]")), "--reuse", "last", code=2)
    folder.run("flow.yaml")
    saved = model.usd - model.requests[-1].usd
    outcome = folder.run(folder.write("flow.yaml", reviews("[a, b]", "OTHER")), "--reuse", "last")
    assert (outcome["reused_calls"], outcome["model_calls"]) == (4, 1)
    assert outcome["cost_usd"] == pytest.approx(model.requests[-1].usd)
    assert f"saved ${saved:.4f}" in folder.stderr
    assert "1 actor had a new or changed task" in folder.stderr


async def test_items_are_matched_by_task_and_a_changed_file_is_paid_from_there(stack, model, again):
    model.script = review
    for name in "abc":
        stack.folder.write(f"{name}.txt", f"text-{name}")
    await stack.flow(reviews("[a, b]").replace(f"model: {MODEL}", ""))
    stack.folder.write("b.txt", "text-edited")
    outcome = await again(stack.folder.write("renamed.yaml", reviews("[c, b, a]")))
    assert outcome.result == "report on text-c text-edited text-a"
    assert (outcome.reused_calls, outcome.model_calls) == (3, 4)
    assert reasons(stack) == ["new", "new", "results"]
    assert (await again("renamed.yaml", cost_limit=0.0001)).reused_calls == 7


async def test_ids_are_translated_in_tasks_messages_behaviors_and_results(stack, model, again):
    def introduce(request):
        first = request.children[0]
        return [
            call("create", task=f"TELLER {first}"),
            call("become", prompt=f"Mind {first}.", context=[first], now=True),
        ]

    def tell(request):
        return call("send", to=re.search(r"TELLER (\S+)", request.task)[1], payload="go")

    model.script = by_task(
        ROOT=[call("create", task="LISTENER"), introduce, lambda r: f"ask {r.children[0]}"],
        LISTENER=[WAIT, Say("heard", delay=0.2)],
        TELLER=[tell, "told"],
    )
    first = await stack.run("ROOT")
    outcome = await again()
    assert (outcome.reused_calls, model.requests) == (first.model_calls, [])
    assert outcome.result == f"ask {stack.of_type('actor_create')[1]['child_id']}"


@pytest.mark.parametrize(
    "keys",
    [
        {"model": "claude-haiku-4-5"},
        {"effort": "low"},
        {"tools": ["read"]},
        {"output_schema": {"type": "integer"}},
        {"system_prompt": "Be brief."},
        {"capabilities": {"create_limit": 1}},
    ],
)
async def test_another_prompt_is_a_difference(stack, model, again, keys):
    model.script = in_turn("7")
    await stack.run()
    assert (await again(stack.folder.task(**keys))).model_calls == 1
    assert reasons(stack) == ["prompt"]


async def test_an_actor_that_failed_starts_afresh(stack, model, again):
    model.script = in_turn(call("glob", pattern="none"), Say("no", stop="refusal"), "done")
    await stack.run()
    assert (await again()).result == "done"
    assert reasons(stack) == ["failed"]


async def test_the_start_of_a_follow_up_is_not_taken_for_its_whole_story(stack, model, again):
    await stack.run()
    await stack.outcome(follow_up := await stack.last.follow_up("Go."))
    assert (await again(reuse="last")).reused_calls == 1
    assert (await again(reuse=follow_up.id)).reused_calls == 0


@pytest.mark.parametrize(("file", "reused"), [("AGENTS.md", 0), ("src/AGENTS.md", 1)])
async def test_project_instructions_count(stack, model, again, file, reused):
    model.script = by_task(Go=[call("read", path=stack.folder.write("src/a.txt", "a")), "done"])
    stack.folder.write(file, "Use tabs.")
    await stack.run()
    stack.folder.write(file, "Use spaces.")
    assert (await again()).reused_calls == reused


async def test_summaries_and_shortened_texts_are_reused_too(stack, model, again):
    stack.folder.write("page.txt", ("x" * 99 + "\n") * 300)
    long, page = call("bash", command="seq 30000"), call("read", path="page.txt")
    replies = in_turn(Say("cut", stop="max_tokens"), long, call("read_more", id="5"), page, page)

    def script(request):
        if request.asks_for_summary:
            return "STORY"
        return "done" if "STORY" in request.task else replies(request)

    model.script = script
    first = await stack.run(window=60_000)
    assert model.requests[3].errors == []
    outcome = await again()
    assert (outcome.result, outcome.model_calls) == ("done", 0)
    assert sum(e["saved_usd"] for e in stack.of_type("model_reuse")) == pytest.approx(
        first.cost_usd
    )


@pytest.mark.parametrize("seed", range(2))
async def test_the_bill_is_that_of_the_edits_whenever_workers_die(stack, model, start_again, seed):
    chance, names = random.Random(seed), [f"f{number}" for number in range(30)]
    model.script = review
    for name in names:
        stack.folder.write(f"{name}.txt", f"text-{name}")
    await stack.flow(reviews(names).replace(f"model: {MODEL}", ""), cost_limit=50)
    edited = chance.sample(names, 4)
    for name in edited:
        stack.folder.write(f"{name}.txt", f"text-new{name}")
    chance.shuffle(names)
    model.requests.clear()
    run = await start_again(stack.folder.write("flow.yaml", reviews(names)), cost_limit=50)
    for seq in sorted(chance.sample(range(10, 280), 2)):
        while await run.last_seq() < seq:
            await asyncio.sleep(0)
        await stack.kill_workers()
        await stack.add_worker()
    outcome = await stack.outcome(run)
    texts = (f"text-{'new' * (name in edited)}{name}" for name in names)
    assert outcome.result == f"report on {' '.join(texts)}"
    assert (outcome.reused_calls, outcome.model_calls) == (60 - 4, 4 + 1)
    assert all("text-new" in request.heard for request in model.requests)
    assert outcome.cost_usd - 1e-9 <= model.usd <= outcome.cost_usd + outcome.unconfirmed_usd + 1e-9
