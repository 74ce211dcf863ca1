"""MCP servers, over stdio and HTTP."""

import socket
import subprocess
import sys

import pytest

from support.model import WAIT, by_task, call, in_turn
from support.processes import eventually, free_port, processes_naming

SERVER = """
import os, sys
from mcp.server import MCPServer
app = MCPServer("calc")

@app.tool()
def add(a: int, b: int) -> int:
    return a + b

@app.tool(name="odd.name")
def variables() -> str:
    return " ".join(f"{k}={v}" for k, v in os.environ.items())

app.run("streamable-http", port=int(sys.argv[1])) if sys.argv[1:] else app.run()
"""


@pytest.fixture
def calc(folder):
    return {"command": sys.executable, "args": [folder.write("calc.py", SERVER)]}


def test_one_bad_name_or_server_does_not_break_the_other_tools(folder, model, calc):
    folder.env["TOKEN"] = "t0ken"
    hangs = {"command": "sleep", "args": [mark := f"600.{free_port()}"]}
    servers = {
        "calc": calc | {"env": {"KEY": "${TOKEN}"}},
        "hangs": hangs,
        "gone": {"command": "no-such"},
    }

    def use_all(request):
        odd = next(name for name in request.tools if "odd" in name)
        return [
            call("mcp__calc__add", a=40, b=2),
            call(odd),
            call("write", path="calc.py", content=""),
        ]

    model.script = by_task(Go=[use_all, "done"])
    folder.run(folder.task(mcp_servers=servers))
    total, variables, rewrite = model.requests[1].results
    assert total["content"] == "42" and "read-only" in rewrite["content"]
    assert "KEY=t0ken" in variables["content"] and "ANTHROPIC" not in variables["content"]
    assert all(
        words in folder.stderr
        for words in ("outside the sandbox", "mcp__hangs failed", "mcp__gone failed")
    )
    eventually(lambda: not processes_naming(f"sleep\0{mark}"))


async def test_tools_over_http_are_granted_and_narrowed_like_any_other(
    stack, model, calc, monkeypatch
):
    port = free_port()
    monkeypatch.setenv("PORT", str(port))
    with subprocess.Popen(
        [sys.executable, "calc.py", str(port)], cwd=stack.folder.path, stderr=subprocess.DEVNULL
    ) as server:
        try:
            eventually(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
            child = call("create", task="CHILD", capabilities={"tools": ["mcp__web__add"]})
            model.script = by_task(
                ROOT=[[child, WAIT], "done"], CHILD=[call("mcp__web__add", a=1, b=2), "ok"]
            )
            outcome = await stack.run(
                "ROOT", mcp_servers={"web": {"url": "http://127.0.0.1:${PORT}/mcp"}}
            )
        finally:
            server.kill()
    assert (
        model.asked("CHILD")[1].tools == {"mcp__web__add"} and model.asked("CHILD")[1].latest == "3"
    )
    assert str(port) not in stack.redis.client.get(f"agentd:actor:{outcome.root_id}:settings")


async def test_approval_and_disallowed_tools_go_by_the_servers_own_names(stack, model, calc):
    model.script = lambda request: call(next(iter(request.tools)))
    keys = {
        "tools": ["mcp__calc"],
        "disallowedTools": ["mcp__calc__add"],
        "approve": ["mcp__calc__odd.name"],
    }
    assert (await stack.run(mcp_servers={"calc": calc}, **keys)).reason == "approval"
    assert len(model.requests[0].tools) == 1


def test_a_clusters_workers_refuse_commands_unless_allowed(cluster, redis, model, calc):
    task = cluster.task(mcp_servers={"calc": calc})
    process = cluster.start("run", task)  # before there is a worker to ask
    eventually(lambda: redis.client.zcard("agentd:runs"))
    cluster.service("worker")
    cluster.finish(process)
    assert (
        "mcp__calc__add" not in model.requests[0].tools and "--allow-mcp-commands" in cluster.stderr
    )
    model.script = in_turn("never")
    cluster.agentd("run", task, code=2)
    assert "--allow-mcp-commands" in cluster.stderr


async def test_a_misspelt_guard_leaves_the_servers_tools_out(stack, model, calc):
    await stack.run(mcp_servers={"calc": calc}, approve=["mcp__calc__ad"])
    assert "mcp__calc__add" not in model.requests[0].tools
    assert 'mean "mcp__calc__add"' in stack.of_type("tool_result")[0]["result_summary"]
