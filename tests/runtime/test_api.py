"""The Anthropic API's cache and its window."""

import itertools
import re

import pytest

from support.model import THOUGHT, WAIT, Error, Say, by_task, call, in_turn


async def test_effort_is_sent_only_when_it_is_set(stack, model):
    await stack.run()
    await stack.run(effort="High")
    assert [r.body.get("output_config") for r in model.requests] == [None, {"effort": "high"}]


async def test_thinking_is_replayed_until_the_prompt_changes_and_then_never(stack, model):
    look = [THOUGHT, call("glob", pattern="*")]
    there, back = ([THOUGHT, call("become", prompt=prompt)] for prompt in ("B", "A"))
    model.script = in_turn(look, there, "-", back, "-", look, "done")
    await stack.run(system_prompt="A")
    thoughts = [str(request.body["messages"]).count("signature") for request in model.requests]
    assert thoughts == [0, 1, 2, 0, 1, 0, 1]


async def test_each_call_reads_the_last_from_the_cache_even_after_many_tool_calls(stack, model):
    stack.folder.write("page.txt", "some words\n" * 300)
    read = call("read", path="page.txt")
    model.script = in_turn(read, read, [call("glob", pattern="*")] * 30, "done")
    await stack.run()
    for before, after in itertools.pairwise(model.requests[1:]):
        prompt = sum(count for name, count in before.usage.items() if name != "output_tokens")
        assert after.usage["cache_read_input_tokens"] == prompt


async def test_siblings_write_their_shared_prefix_once(stack, model):
    stack.folder.write("each.md", "A rule to apply.\n" * 600)
    model.script = in_turn(Say("ok", delay=0.5))
    await stack.flow(f"steps: [{{name: s, run: each.md, for_each: {list(range(12))}}}]")
    assert sum(r.usage["cache_creation_input_tokens"] > 1000 for r in model.requests) == 1
    assert model.most_open > 5


async def test_an_actor_is_not_told_of_tools_that_it_lacks(stack, model):
    await stack.run(tools=["read"])
    assert not re.search("create|become|`send`|`wait`", model.requests[0].system)


async def test_a_large_output_is_shortened_and_the_rest_can_be_read(stack, model):
    def read_on(request):
        found = re.search(r'read_more\(id="([\d.]+)", offset=(\d+)', request.latest)
        return call("read_more", id=found[1], offset=int(found[2]))

    model.script = by_task(Go=[call("bash", command="seq 30000"), read_on, "done"])
    await stack.run()
    assert model.requests[0].body["tools"] == model.requests[-1].body["tools"]
    assert "\n9000\n" not in model.requests[1].latest and "\n9000\n" in model.requests[2].latest


async def test_long_results_share_the_room_and_short_ones_stay_whole(stack, model):
    children = [call("create", task=word) for word in ["LONG"] * 4 + ["SHORT"]]
    model.script = by_task(
        ROOT=[[*children, WAIT], "done"], LONG=[Say("x" * 900_000, tokens=9)], SHORT=["y" * 9000]
    )
    await stack.run("ROOT")
    gathered = model.requests[-1].latest
    assert len(gathered) < 410_000 and "y" * 9000 in gathered and gathered.count("read_more(") == 4


@pytest.mark.parametrize(
    ("name", "window", "refusals"), [("claude-haiku-4-5", 200_000, 0), ("sonnet", 40_000, 1)]
)
async def test_compaction_keeps_the_task_the_behavior_and_who_is_to_report(
    stack, model, name, window, refusals
):
    for number in range(25):
        stack.folder.write(f"{number}.txt", f"PAGE-{number}." + ("x" * 99 + "\n") * 340)
    model.window, pages = window, iter(range(25))

    def script(request):
        if request.asks_for_summary:
            return "THE-SUMMARY of " + " ".join(re.findall(r"PAGE-\d+\.", request.heard))
        if "SLEEPER" in request.task and "GOAL" not in request.task:
            return "awake" if request.step else WAIT
        if not request.step and "THE-SUMMARY" not in request.task:
            return call("create", task="SLEEPER", name="sleeper")
        page = next(pages, None)
        return "done" if page is None else [THOUGHT, call("read", path=f"{page}.txt")]

    model.script = script
    outcome = await stack.run(
        "GOAL", model=name, system_prompt="MANNER", capabilities={"cost_limit": 50}
    )
    last = model.asked("GOAL")[-1]
    assert outcome.result == "done" and outcome.model_calls == len(model.requests)
    assert "THE-SUMMARY" in last.task and "MANNER" in last.system
    assert re.search(r"Still to report to you: sleeper-\w+", last.task)
    assert len(model.errors) == refusals
    assert [n for n in range(25) if f"PAGE-{n}." not in last.heard] == []


async def test_a_task_longer_than_the_window_is_shortened_and_a_hopeless_prompt_fails(stack, model):
    model.window = 20_000
    assert (await stack.run("word " * 100_000, tools=[])).status == "completed"
    assert [tool["name"] for tool in model.requests[0].body["tools"]] == ["read_more"]
    assert (await stack.run(system_prompt="word " * 100_000)).reason == "prompt_too_long"


async def test_when_the_call_that_leads_fails_the_others_still_wait_only_once(stack, model):
    model.script = in_turn(Error(401))
    outcome = await stack.flow(
        "steps: [{name: s, for_each: '${{ range(30) }}', prompt: x}]", cost_limit=99
    )
    waited = [e["actor_id"] for e in stack.of_type("actor_wait") if e["waiting_for"] == "cache"]
    assert outcome.status == "paused" and 0 < len(waited) == len(set(waited))


async def test_thinking_that_the_api_no_longer_takes_is_dropped(stack, model):
    stale = Error(400, "The block is bound to a different conversation.")
    passing = Error(500, retry_after=0.01)
    model.script = in_turn([THOUGHT, call("glob", pattern="*")], passing, stale, "done", stale)
    assert (await stack.run()).result == "done"
    assert "signature" not in str(model.requests[-1].body["messages"])
    assert (await stack.run()).status == "failed"
