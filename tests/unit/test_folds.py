"""The three pure folds: a conversation, a workflow's progress, and the tree of a run."""

import msgspec

from agentd.actors import events, records
from agentd.actors.blueprint import Blueprint, Settings, Step, Workflow
from agentd.actors.capabilities import Capabilities
from agentd.actors.message import Message
from agentd.actors.money import Usage
from agentd.pricing import priced_model
from agentd.workflows.progress import Progress
from agentd_watcher.tree import fold
from agentd_worker.conversation.state import Conversation


def opened(payload, kind="task", sender="human", status=None, **more):
    message = Message("m", kind, "me", sender, "human", "", payload, status)
    return records.Opened([message], 1.0, **more)


def replied(*blocks):
    return records.Replied(list(blocks), tokens=10, size=40)


def uses(call_id):
    return {"type": "tool_use", "id": call_id, "name": "read", "input": {}}


def conversation_of(*history):
    conversation = Conversation(0, 200_000)
    for record in history:
        conversation.apply(record)
    return conversation


def sent(conversation):
    return msgspec.json.encode(conversation.messages(cached=False)).decode()


def test_a_reply_is_unfinished_until_each_of_its_calls_has_a_result():
    history = [opened("Go."), replied(uses("a"), uses("b")), records.Returned("a", "one")]
    assert list(conversation_of(*history).calls_without_result) == ["b"]
    assert conversation_of(*history, records.Returned("b", "two")).unfinished_reply is None


def test_thinking_is_dropped_once_the_prompt_changes():
    thought = {"type": "thinking", "thinking": "HM", "signature": "s"}
    history = [opened("Go."), replied(thought, uses("a")), records.Returned("a", "one")]
    assert "HM" in sent(conversation_of(*history))
    assert "HM" not in sent(conversation_of(*history, records.PromptChanged("new")))


def test_three_unusable_replies_in_a_row_fail_the_actor():
    miss, good = records.Rejected("empty", "Again."), replied(uses("a"))
    assert conversation_of(opened("Go."), miss, miss, good, miss).failure is None
    assert conversation_of(opened("Go."), miss, miss, miss).failure == "empty"


def test_forgetting_leaves_only_the_new_turn():
    text = sent(conversation_of(opened("FIRST"), opened("SECOND", "notice", forget=True)))
    assert "SECOND" in text
    assert "FIRST" not in text


def step(name, **keys):
    child = Blueprint(name, Capabilities(()), Settings(priced_model("m", 1, 1)))
    return Step(name, child, **keys)


def progress_of(*steps):
    progress = Progress()
    progress.apply(Workflow(steps))
    progress.apply(opened("Follow it."))
    return progress


def launch(progress):
    """Gives the children's ids, which here are the keys of their jobs."""
    keys = list(progress.ready)
    progress.apply(records.Launched(dict(zip(keys, keys, strict=True))))
    return keys


def report(progress, child, result, status="completed"):
    progress.apply(opened(result, "result", child, status))


def test_items_start_as_others_end_and_their_results_keep_their_order():
    progress = progress_of(step("each", prompt="${{ item }}", for_each=[1, 2, 3], max_parallel=2))
    first, second = launch(progress)
    report(progress, second, "two")
    [third] = launch(progress)
    report(progress, third, "three")
    assert not progress.finished
    report(progress, first, "one")
    assert progress.result == ["one", "two", "three"]


def test_a_step_that_fails_is_tried_again_and_then_stops_the_workflow():
    progress = progress_of(step("a", prompt="x", retries=1), step("b", prompt="y", needs=("a",)))
    report(progress, *launch(progress), "", "failed")
    assert progress.failure is None
    report(progress, *launch(progress), "", "failed")
    assert progress.failure[0].startswith('step "a" failed')
    assert not progress.ready


def event(event_type, actor_id, **fields):
    return event_type(seq=1, timestamp="", run_id="run", actor_id=actor_id, **fields)


def created(actor_id, parent_id, cost_limit):
    about = {"name": "", "kind": "agent", "customer": parent_id or "human", "behavior": ""}
    about |= {"parent_id": parent_id, "capabilities": Capabilities((), cost_limit)}
    return event(events.ActorCreated, actor_id, child_id=actor_id, **about)


def called(actor_id, cost):
    about = {"model": "m", "usage": Usage(), "stop_reason": "", "duration_ms": 0}
    return event(events.ModelCalled, actor_id, cost_usd=cost, cache_saved_usd=0, **about)


FAMILY = [created("root", None, 5), created("child", "root", 2), created("leaf", "child", None)]


def test_cost_adds_up_the_tree_and_the_tightest_limit_decides_what_is_left():
    nodes = fold("run", [*FAMILY, called("leaf", 0.5), called("root", 4)]).nodes
    assert [(node.own_cost, node.cost) for node in nodes.values()] == [
        (4, 4.5),
        (0, 0.5),
        (0.5, 0.5),
    ]
    assert nodes["leaf"].left == 0.5


def test_an_actor_is_stuck_until_the_run_is_resumed():
    history = [*FAMILY, event(events.ActorWaits, "leaf", waiting_for="cost_limit")]
    tree = fold("run", history)
    assert (list(tree.stuck), tree.root.troubled) == (["leaf"], 1)
    tree = fold("run", [*history, event(events.RunResumed, "root", cost_limit=9)])
    assert (list(tree.stuck), tree.root.troubled, tree.root.limit) == ([], 0, 9)
