"""Local models and gateways serve the Messages API, each a little differently."""

import pytest

from support.model import Error, Say, call, in_turn

LOOK = call("glob", pattern="*")


def no_input_at_the_start(event):
    event.get("content_block", {}).pop("input", None)


def end_turn_with_tool_calls(event):
    if event["type"] == "message_delta":
        event["delta"]["stop_reason"] = "end_turn"


def one_id_for_every_call(event):
    if "id" in event.get("content_block", {}):
        event["content_block"]["id"] = "call_0"


def no_usage(event):
    event.get("message", event).pop("usage", None)


def null_counts(event):
    event.get("message", event)["usage"] = {"input_tokens": None, "output_tokens": None}


def no_count_at_the_end(event):
    event.pop("usage", None)


@pytest.mark.parametrize(
    "dialect", [no_input_at_the_start, end_turn_with_tool_calls, one_id_for_every_call, no_usage]
)
async def test_tools_work_in_every_dialect(stack, model, dialect):
    stack.folder.write("a.txt", "alpha")
    read = call("read", path="a.txt")
    model.script, model.dialect = in_turn([read, read], read, "done"), dialect
    assert (await stack.run()).result == "done"
    assert model.requests[-1].heard.count("alpha") == 3
    assert len({result["tool_use_id"] for result in model.requests[-1].results}) == 3


@pytest.mark.parametrize("dialect", [no_usage, null_counts, no_count_at_the_end])
async def test_a_reply_with_no_token_counts_is_charged_at_its_hold(stack, model, dialect):
    model.script, model.dialect = in_turn(Say(LOOK, tokens=1024)), dialect
    outcome = await stack.run("word " * 10_000, max_tokens=1024, capabilities={"cost_limit": 0.5})
    assert outcome.reason == "cost_limit"
    assert 0 < model.usd <= outcome.cost_usd <= 0.5


async def test_a_gateway_that_refuses_to_count_tokens_is_no_obstacle(stack, model):
    model.count_error = Error(401)
    assert (await stack.run("word " * 5000, capabilities={"cost_limit": 0.3})).result == "ok"
    assert model.counted


async def test_a_free_model_needs_no_money_and_starts_at_a_quarter_of_its_window(stack, model):
    keys = {"model": "local", "price": {"input": 0, "output": 0}, "window": 8000}
    outcome = await stack.run(capabilities={"cost_limit": 0}, **keys)
    assert (outcome.result, outcome.cost_usd) == ("ok", 0)
    assert model.requests[0].body["max_tokens"] == 2000


@pytest.mark.parametrize(
    ("message", "most"),
    [
        ("max_tokens: 32000 > 8192, which is the maximum allowed number of output tokens", 8192),
        (
            "max_tokens is too large: 32000. This model supports at most 4096 completion tokens",
            4096,
        ),
        ("'max_tokens' is too large: 32000. This model's maximum context length is 16000", 4000),
    ],
)
async def test_a_limit_on_output_is_learnt_from_the_refusal(stack, model, message, most):
    model.most_output = None
    model.script = lambda r: Error(400, message) if r.body["max_tokens"] > most else "ok"
    for _ in range(2):
        assert (await stack.run()).result == "ok"
    assert [r.body["max_tokens"] for r in model.requests] == [most, most]
    assert len(model.errors) == 1


async def test_a_limit_on_output_that_the_server_lists_is_never_passed(stack, model):
    model.most_output = 4096
    await stack.flow("steps: [{name: s, prompt: Go.}]")
    assert model.requests[0].body["max_tokens"] == 4096


@pytest.mark.parametrize(
    ("error", "max_tokens"),
    [
        (
            Error(400, "request (9000 tokens) exceeds the available context size (8000 tokens)"),
            2000,
        ),
        (Error(400, "request (9000 tokens) exceeds the available context size"), 2250),
        (Error(413, "<html><title>413 Request Entity Too Large</title></html>"), 32_000),
    ],
)
async def test_a_prompt_that_is_too_long_is_shortened(stack, model, error, max_tokens):
    model.script = lambda request: error if len(request.task) > 30_000 else "ok"
    assert (await stack.run("word " * 8000)).result == "ok"
    assert model.requests[-1].body["max_tokens"] == max_tokens
