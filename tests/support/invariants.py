"""What is true of every run, whatever happened in it."""

import json
from collections import Counter, defaultdict

from agentd.actors.events import as_public, decode_events


def of_type(events, kind):
    return [event for event in events if event["type"] == kind]


def check_events(events):
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert events[0]["type"] == "run_start"
    assert events[-1]["type"] in ("run_complete", "run_pause")
    assert not [e for e in events if str(e.get("reason")).startswith("internal error")]
    sent = of_type(events, "actor_send")
    mailed = Counter(e["message_id"] for e in sent if e["to"] != "human")
    read_or_reported = of_type(events, "actor_receive") + of_type(events, "message_dropped")
    handled = Counter(e["message_id"] for e in read_or_reported)
    created = Counter(e["child_id"] for e in of_type(events, "actor_create"))
    ended = Counter(e["actor_id"] for e in of_type(events, "actor_complete"))
    reported = Counter(e["from"] for e in sent if e["kind"] == "result")
    assert set(mailed.values()) == set(created.values()) == {1}
    assert handled <= mailed and ended <= created and reported == ended
    if events[-1]["type"] == "run_complete":
        assert handled == mailed and ended == created
    _check_types(events)
    _check_order(events)
    _check_limits(events)


def _check_types(events):
    """Each field that Redis writes is one that the typed event has."""
    typed = decode_events("\n".join(map(json.dumps, events)))
    assert [as_public(event) for event in typed] == events


def _check_order(events):
    """Only urgent messages overtake others, and they keep their own order."""
    sent = {e["message_id"]: e for e in of_type(events, "actor_send")}
    received = defaultdict(list)
    for event in of_type(events, "actor_receive"):
        message = sent[event["message_id"]]
        received[event["actor_id"], message.get("urgent")].append(message["seq"])
    assert all(order == sorted(order) for order in received.values())


def _check_limits(events):
    parents, limits, used = {}, {}, Counter()
    for event in events:
        actor = event["actor_id"]
        if event["type"] == "actor_create":
            parents[actor], limits[actor] = event["parent_id"], event["capabilities"]["cost_limit"]
        elif event["type"] == "run_resume":
            limits[actor] = event["cost_limit"]
        elif event["type"] in ("model_call", "model_retry", "actor_complete"):
            while actor:
                lost = 0 if parents[actor] else event.get("unconfirmed_usd", 0)
                used[actor] += event.get("cost_usd", 0) + lost
                assert limits[actor] is None or used[actor] <= limits[actor] + 1e-9
                actor = parents[actor]
    last = events[-1]
    assert abs(last["cost_usd"] + last["unconfirmed_usd"] - used[last["actor_id"]]) < 1e-7


def check_redis(client):
    """A finished run holds no money, no lease and no place in any queue."""
    for run in client.zrange("agentd:runs", 0, -1):
        fields = client.hgetall(f"agentd:run:{run}")
        if fields["status"] in ("running", "paused"):
            continue
        assert not fields.keys() & {"live", "moving", "leased", "offered"}
        assert client.zscore("agentd:timers", run) is None
        assert not client.exists(f"agentd:run:{run}:idle", f"agentd:run:{run}:stuck")
        assert fields.get("unwanted_batches") or not client.exists(f"agentd:run:{run}:batches")
        for actor in client.lrange(f"agentd:run:{run}:actors", 0, -1):
            held = {"held", "hold", "lease", "entry", "queued", "alarm", "unread_mail", "batch"}
            assert not client.hgetall(f"agentd:actor:{actor}").keys() & held
