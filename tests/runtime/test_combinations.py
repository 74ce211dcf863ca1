"""The cap holds and nothing is paid for twice, whichever features a run combines."""

import asyncio
import io
import json
import random
import re
from collections import Counter

import pytest
from PIL import Image

from support.batches import hurry
from support.model import MODEL, THOUGHT, WAIT, Say, bash, by_task, call

ITEMS, STEPS = 3, 7


def worker_script(seed):
    """Each item reads pages and images, with replies of any length, through a compaction or two."""

    def script(request):
        item = re.search(r"ITEM-(\d+)", request.heard)[1]
        done = max(map(int, re.findall(r"STEP-(\d+)", request.heard)), default=0)
        if request.asks_for_summary:
            return Say(f"ITEM-{item} has read up to STEP-{done}", tokens=1500)
        chance = random.Random(f"{seed} {item} {done}")
        reads = [call("read", path=f"{done + 1}.txt")]
        reads += [call("read", path="a.png")] * chance.choice([0, 0, 2])
        said = reads if done < STEPS else [f"finished {item}"]
        return Say([THOUGHT, *said], tokens=chance.choice([200, 200, 900, 5000]))

    return script


def paid_in_full(model):
    """How often each request got a reply that was not cut off."""
    whole = (r for r in model.requests if r.usage["output_tokens"] < r.body["max_tokens"])
    return Counter(json.dumps([r.system, r.body["messages"]]) for r in whole)


@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize("seed", [0])
async def test_small_limits_with_compaction_images_urgent_mail_and_reuse(stack, model, seed, batch):
    chance, model.script, model.window = random.Random(seed), worker_script(seed), 30_000
    for step in range(1, STEPS + 1):
        stack.folder.write(f"{step}.txt", f"STEP-{step}\n" + ("x" * 99 + "\n") * 120)
    Image.new("RGB", (900, 900)).save(picture := io.BytesIO(), "PNG")
    stack.folder.write("a.png", picture.getvalue())
    each = {"name": "each", "for_each": list(range(ITEMS)), "prompt": "ITEM-${{ item }}"}
    flow = {"model": MODEL, "window": 30_000, "batch": batch, "steps": [each]}
    file = stack.folder.path / stack.folder.write("flow.yaml", json.dumps(flow))
    hurrying = asyncio.create_task(hurry(stack.redis.client))

    async def finish(run, limit, *, urgent):
        """Raises the limit a little at each pause. Gives the outcome and the actors spoken to."""
        spoken_to = set()
        while (outcome := await stack.outcome(run)).status == "paused":
            assert outcome.reason == "cost_limit"
            assert model.usd <= limit
            waits = stack.of_type("actor_wait")
            actor = [e["actor_id"] for e in waits if e["waiting_for"] == "cost_limit"][-1]
            if urgent and chance.random() < 0.3:
                await run.interrupt()
                await run.send("Keep going.", to=actor, urgent=True)
                spoken_to.add(actor)
            await run.resume(limit := limit + chance.uniform(0.1, 0.5))
        assert outcome.result == [f"finished {item}" for item in range(ITEMS)]
        assert (outcome.cost_usd, outcome.unconfirmed_usd) == (pytest.approx(model.usd), 0)
        assert model.usd <= limit
        assert set(paid_in_full(model).values()) <= {1}
        return outcome, spoken_to

    run = await stack.client.submit(file, cost_limit=0.05)
    _, spoken_to = await finish(run, 0.05, urgent=True)
    assert any(request.asks_for_summary for request in model.requests)
    assert any(request.batched for request in model.requests) == batch
    model.requests.clear()
    again = await stack.client.submit(file, cost_limit=0.05, reuse=run.id)
    await finish(again, 0.05, urgent=False)
    assert len({request.identity() for request in model.requests}) == len(spoken_to)
    hurrying.cancel()


@pytest.mark.parametrize("isolation", ["worktree", "scratch"])
async def test_a_follow_up_stays_as_isolated_as_the_agent_was(stack, model, isolation):
    model.script = by_task(
        ROOT=[[call("create", task="CHILD"), WAIT], "done"],
        CHILD=[bash("touch first"), "ok", bash("touch second"), "ok"],
    )
    await stack.run("ROOT", isolation=isolation)
    child = model.asked("CHILD")[0].identity()
    assert (await stack.outcome(await stack.last.follow_up("More.", actor_id=child))).result == "ok"
    is_merged = isolation == "worktree"
    assert [(stack.folder.path / name).exists() for name in ("first", "second")] == [is_merged] * 2
    assert ("none of them is in the files" in model.requests[-1].heard) != is_merged


async def test_reuse_makes_isolated_changes_again_for_free(stack, model):
    children = [call("create", task=f"CHILD {n}", isolation="worktree") for n in range(2)]

    def write(request):
        return call("write", path=re.search(r"CHILD (\d)", request.task)[1], content="made")

    model.script = by_task(ROOT=[[*children, WAIT], "done"], CHILD=[write, "ok"])
    first = await stack.run("ROOT")
    for name in "01":
        (stack.folder.path / name).unlink()
    again = await stack.client.submit(stack.folder.path / "task.md", reuse="last")
    outcome = await stack.outcome(again)
    assert (outcome.reused_calls, outcome.model_calls) == (first.model_calls, 0)
    assert [stack.folder.read(name) for name in "01"] == ["made", "made"]
