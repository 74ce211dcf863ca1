"""Long conversations: compaction, and images."""

import pytest

from support.model import THOUGHT, WAIT, Say, call, in_turn


@pytest.fixture
def reading(stack, model):
    def reading(*summaries, first=()):
        """Reads pages of 10,000 tokens until it has been compacted. Gives the asks for a summary."""
        asked, opening, summary = [], list(first), in_turn(*summaries)

        def script(request):
            if request.asks_for_summary:
                asked.append(request)
                return summary(request)
            if opening:
                return opening.pop(0)
            page = f"PAGE-{request.step}.\n" + ("x" * 99 + "\n") * 340
            path = stack.folder.write("page.txt", page)
            return "done" if asked else [THOUGHT, call("read", path=path)]

        model.script = script
        return asked

    return reading


SMALL = {"model": "claude-haiku-4-5", "capabilities": {"cost_limit": 50}}  # a window of 200,000


async def test_the_summary_sees_everything_and_is_read_from_the_cache(stack, model, reading):
    asked = reading("STORY")
    await stack.run(**SMALL)
    [summary] = asked
    assert all(f"PAGE-{number}." in summary.heard for number in range(summary.step))
    assert summary.usage["cache_read_input_tokens"] > 10 * summary.usage["input_tokens"]
    assert summary.usage["cache_creation_input_tokens"] == 0
    assert f"PAGE-{summary.step - 1}." in model.requests[-1].task


@pytest.mark.parametrize(
    "bad", [Say("BAD", stop="max_tokens"), Say("BAD", stop="refusal"), ["BAD", WAIT]]
)
async def test_a_summary_that_cannot_be_used_is_asked_for_again(stack, model, reading, bad):
    reading(bad, "STORY")
    await stack.run(**SMALL)
    assert "STORY" in model.requests[-1].task
    assert "BAD" not in model.requests[-1].task


async def test_with_no_usable_summary_an_excerpt_stands_in(stack, model, reading):
    asked = reading(Say("BAD", stop="refusal"))
    assert (await stack.run(**SMALL)).result == "done"
    assert len(asked) == 3
    assert "PAGE-0." in model.requests[-1].task


async def test_what_people_said_is_kept_word_for_word(stack, model, reading):
    rule, task = "Leave the migrations alone. " * 1000, "A long task. " * 9000
    reading(
        "STORY", first=[[call("send", to="human", payload="?"), WAIT], call("bash", command="x")]
    )
    await stack.run(task, approve=["bash"], **SMALL)
    await stack.last.send(rule)
    await stack.outcome(stack.last)
    await stack.last.decide(stack.last.root_id, approved=False, reason="NO-COMMANDS")
    await stack.outcome(stack.last)
    assert model.requests[-1].step == 0
    for said in (rule, task.strip(), "NO-COMMANDS"):
        assert said in model.requests[-1].task


async def test_compaction_comes_before_the_price_steps_up(stack, model, reading):
    asked = reading("STORY")
    await stack.run(model="claude-haiku-5-5")
    prompts = [sum(r.usage.values()) - r.usage["output_tokens"] for r in model.requests]
    assert len(asked) == 1
    assert 70_000 < max(prompts) <= 100_000
