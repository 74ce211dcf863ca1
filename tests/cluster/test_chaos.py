"""Faults of every kind, at random and overlapping. AGENTD_CHAOS_FAULTS=2000 is the long mode."""

import asyncio
import json
import os
import random
import re
import time
from collections import Counter

import pytest

from agentd import Client
from agentd.store import commands
from agentd.store.connection import Connection
from support.invariants import check_events, of_type
from support.mayhem import Mayhem
from support.model import THOUGHT, WAIT, Say, bash, call
from support.processes import front_matter
from support.replica import Replica

FAULTS = int(os.environ.get("AGENTD_CHAOS_FAULTS", len(Mayhem.FAULTS)))
SEED = int(os.environ.get("AGENTD_CHAOS_SEED", 1))
DEPTH, WIDTH, ACTORS, CALLS = 3, 3, 40, 53  # of each run
CALLS_PER_FAULT = 3
RUNS_AT_ONCE = min(FAULTS * CALLS_PER_FAULT // CALLS + 2, 24)
MAX_TOKENS = 1024  # every reply takes them all, so a lost call is billed almost its whole hold
LIMIT_STEP = 0.8  # dollars: less than a run needs, so each meets its limit


def reply_in_a_tree(request):
    """Every actor adds up its children. Those below the root also leave a line in their run's log."""
    name, path = re.search(r"RUN (\w+) AT (\d+)", request.task).groups()
    request.run = name
    if len(path) > DEPTH:
        return ["leaves=1"]
    if request.step:
        return [f"leaves={sum(map(int, re.findall('leaves=([0-9]+)', request.heard)))}"]
    children = [call("create", task=f"RUN {name} AT {path}{n}") for n in range(WIDTH)]
    return [*children, *([bash(f"echo {path} >> {name}")] if len(path) == 2 else []), WAIT]


def slow_and_long(blocks):
    return Say([THOUGHT, *blocks], delay=random.uniform(0.02, 0.2), tokens=MAX_TOKENS)


class Trial:
    """One run, which is given more money whenever it asks, and what has to be true of it."""

    def __init__(self, name, run, model):
        self.name, self.run, self._model = name, run, model
        self.limit, self.pauses = LIMIT_STEP, 0

    @property
    def requests(self):
        return [request for request in list(self._model.requests) if request.run == self.name]

    @property
    def bill(self):
        return sum(request.usd for request in self.requests)

    async def see_through(self):
        while (outcome := await self.run.result()).status == "paused":
            assert outcome.reason == "cost_limit"
            assert self.bill <= self.limit
            self.limit, self.pauses = round(self.limit + LIMIT_STEP, 2), self.pauses + 1
            await self.run.resume(self.limit)
        return outcome

    async def check(self, folder, redis, mayhem):
        outcome = await self.see_through()  # again, since a failover may have taken its end back
        assert (outcome.result, outcome.reason) == (f"leaves={WIDTH**DEPTH}", None)
        assert (outcome.actors, outcome.model_calls) == (ACTORS, CALLS)
        stream = redis.client.xrange(f"agentd:run:{self.run.id}:events")
        events = [json.loads(fields["event"]) for _, fields in stream]
        check_events(events)
        await mayhem.until(lambda: folder.events(self.run.id) == events)
        lost = [event for event in of_type(events, "model_retry") if event["unconfirmed_usd"]]
        assert sum(request.usd > 0 for request in self.requests) <= CALLS + len(lost)
        most = outcome.cost_usd + outcome.unconfirmed_usd
        assert outcome.cost_usd - 1e-6 <= self.bill <= most + 1e-6 <= self.limit + 2e-6
        self._check_commands(folder.path / self.name, events)
        return {
            "runs": 1,
            "calls sent": len(self.requests),
            "pauses at the limit": self.pauses,
            "dollars billed": self.bill,
            "dollars counted": most,
        }

    def _check_commands(self, log, events):
        lines = log.read_text().split() if log.exists() else []
        errors = [e["result_summary"] for e in of_type(events, "tool_result") if e["is_error"]]
        assert all(error.startswith("interrupted") for error in errors), errors
        assert len(lines) == len(set(lines))
        assert len(lines) >= WIDTH - len(errors)
        log.unlink(missing_ok=True)


async def strike_while_busy(mayhem, model, working, kinds, struck):
    """One fault for every few calls, for as long as the runs take and faults are left."""
    due = 0
    while struck.total() < FAULTS:
        due = max(due + CALLS_PER_FAULT, len(model.requests) + 1)
        await mayhem.until(lambda due=due: working.done() or len(model.requests) >= due)
        if working.done():
            return
        struck[kind := next(kinds)] += 1
        await asyncio.to_thread(getattr(mayhem, kind))


def shuffled_for_ever(dice, items):
    while True:
        yield from dice.sample(items, len(items))


@pytest.mark.timeout(180 + 2 * FAULTS)
async def test_nothing_is_lost_doubled_hung_or_overspent(folder, redis, model, tmp_path):
    dice, struck, totals, began = random.Random(SEED), Counter(), Counter(), time.monotonic()
    kinds = shuffled_for_ever(dice, Mayhem.FAULTS)
    folder.env["AGENTD_REDIS_URL"] = redis.url

    async def start(name):
        task = folder.write("task.md", front_matter(f"RUN {name} AT 0", max_tokens=MAX_TOKENS))
        return Trial(name, await client.submit(folder.path / task, cost_limit=LIMIT_STEP), model)

    with (
        Replica(redis, tmp_path, required=True) as replica,
        Mayhem(folder, redis, replica, dice) as mayhem,
    ):
        model.script = lambda request: mayhem.spoil(slow_and_long(reply_in_a_tree(request)))
        async with Client.connect(redis.url) as client, Connection.open(redis.url) as connection:
            while struck.total() < FAULTS:
                model.requests.clear()
                trials = [await start(f"r{totals['runs'] + n}") for n in range(RUNS_AT_ONCE)]
                working = asyncio.gather(*(trial.see_through() for trial in trials))
                await strike_while_busy(mayhem, model, working, kinds, struck)
                await mayhem.until(working.done)
                await working
                for trial in trials:
                    totals.update(await trial.check(folder, redis, mayhem))
                await commands.purge(connection, 0)  # so that Redis restarts as quickly as before
                seconds = time.monotonic() - began
                print(f"{struck.total()} faults in {seconds:.0f} s: {dict(totals)}", flush=True)
    for said in (log.read_text() for log in folder.root.glob("*.log")):
        assert '"level": "error"' not in said
        assert "Traceback" not in said
    print(dict(struck))
