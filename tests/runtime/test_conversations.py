"""Long conversations: compaction, and images."""

import base64
import io
import random

import pytest
from PIL import Image

from agentd.actors.records import Returned
from agentd_worker.conversation.state import Conversation
from agentd_worker.model.request import ModelRequest
from support.model import THOUGHT, WAIT, Error, Say, call, in_turn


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


def picture(side, *, noisy=False):
    """A PNG. A noisy one has many bytes for its pixels."""
    pixels = random.Random(0).randbytes(side * side) if noisy else bytes(side * side)
    Image.frombytes("L", (side, side), pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


LOOK = call("read", path="a.png")


async def test_old_images_make_room_and_one_reply_cannot_bring_too_many(stack, model):
    stack.folder.write("a.png", picture(28))
    model.script = in_turn(*[[THOUGHT] + [LOOK] * 30] * 4, [THOUGHT] + [LOOK] * 110, "done")
    assert (await stack.run()).result == "done"
    assert [len(request.images) for request in model.requests] == [0, 30, 60, 90, 60, 100]
    assert model.requests[-1].latest.count("too many at once") == 10


async def test_large_images_count_by_their_pixels_and_stay_within_a_request(stack, model):
    stack.folder.write("a.png", picture(400, noisy=True))
    model.script = in_turn([LOOK] * 25, [LOOK] * 15, "done")  # over 20 MB together
    outcome = await stack.run(window=200_000, capabilities={"cost_limit": 1})
    assert outcome.result == "done"
    assert not any(request.asks_for_summary for request in model.requests)
    assert [len(request.images) for request in model.requests] == [0, 25, 15]


def test_an_image_with_fewer_bytes_than_tokens_is_bounded_by_its_tokens():
    Image.new("1", (1960, 1960)).save(file := io.BytesIO(), "PNG")
    source = {"type": "base64", "data": base64.b64encode(file.getvalue()).decode()}
    conversation = Conversation(0, 200_000)
    conversation.apply(Returned("id", "", attachments=({"type": "image", "source": source},)))
    request = ModelRequest(model="m", messages=conversation.messages(cached=False))
    assert request.size() < 4784 <= conversation.most_tokens(conversation.size_of(request))


async def test_images_cannot_pass_the_cap(stack, model):
    stack.folder.write("a.png", picture(1900))
    model.script = in_turn([LOOK] * 12, "done")
    outcome = await stack.run(max_tokens=1024, capabilities={"cost_limit": 0.2})
    assert model.usd <= 0.2
    assert (outcome.status, outcome.reason) == ("paused", "cost_limit")


async def test_compaction_carries_new_images_over_as_images(stack, model, reading):
    stack.folder.write("a.png", picture(100, noisy=True))
    reading("STORY", first=[LOOK, LOOK])
    script = model.script
    too_long = in_turn(Error(400, "prompt is too long: 2 tokens > 200000 maximum"), None)
    model.script = lambda r: (len(r.images) == 2 and too_long(r)) or script(r)
    await stack.run()
    last = model.requests[-1]
    assert (last.step, len(last.images)) == (0, 1)
    assert last.images[0]["source"]["data"][:40] not in last.heard


async def test_an_image_that_the_api_refuses_is_not_sent_again(stack, model):
    stack.folder.write("a.png", picture(28))
    replies = in_turn([THOUGHT, LOOK], "done")
    model.script = lambda r: Error(400, "Could not process image") if r.images else replies(r)
    assert (await stack.run()).result == "done"
    assert "no longer shown" in model.requests[-1].latest
