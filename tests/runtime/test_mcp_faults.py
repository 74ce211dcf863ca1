"""MCP servers that go down, forget sessions, and answer in odd ways."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from support.model import WAIT, Say, call, in_turn
from support.processes import REPOSITORY, eventually, free_port
from support.stack import soon

PROGRAM = str(REPOSITORY / "tests/support/mcp_server.py")
STDIO = {"s": {"command": sys.executable, "args": [PROGRAM]}}
ASK = [call("send", to="human", payload="?"), WAIT]


@contextmanager
def serving(folder, *command):
    port = int(command[-1])
    with subprocess.Popen(
        [sys.executable, *map(str, command)], cwd=folder.path, stderr=subprocess.DEVNULL
    ) as server:
        try:
            eventually(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
            yield
        finally:
            server.kill()


def over_http(port):
    return {"s": {"type": "streamable-http", "url": f"http://127.0.0.1:{port}/mcp"}}


def is_alive(pid):
    stat = Path(f"/proc/{pid}/stat")
    try:
        return ") Z " not in stat.read_text()
    except OSError:
        return False


async def test_a_server_and_its_children_end_with_the_run(use):
    [pids] = await use(call("mcp__s__pids"), mcp_servers=STDIO)
    await soon(lambda: not any(map(is_alive, pids.split())))


def test_a_server_that_ignores_the_end_of_its_input_ends_with_a_killed_run(folder, model):
    folder.write("stubborn", "")
    model.script = in_turn(call("mcp__s__pids"), Say("never", delay=600))
    process = folder.start("run", folder.task(mcp_servers=STDIO))
    pids = eventually(lambda: [e for e in folder.events(kind="tool_result") if e["call_id"]])
    process.kill()
    process.wait()
    eventually(lambda: not any(map(is_alive, pids[0]["result_summary"].split())))


async def test_results_lose_nothing_and_a_bad_schema_costs_only_its_tool(
    use, stack, model, monkeypatch
):
    monkeypatch.setenv("EMPTY", "")
    monkeypatch.setenv("SET", "set")
    servers = {"s": STDIO["s"] | {"env": {"LEVEL": "${UNSET:-a b} ${EMPTY:-c} ${SET:-d}"}}}
    names = ("level", "rows", "same", "link", "torn")
    level, rows, same, link, torn = await use(
        *(call(f"mcp__s__{name}") for name in names), mcp_servers=servers
    )
    assert level == "a b c set"
    assert rows.startswith("Found 1 row.\n")
    assert "ROW-1" in rows
    assert same == '{"a": 1}'
    assert "file:///r.csv" in link
    assert "left out" in torn
    reported = [e["tool"] for e in stack.of_type("tool_result") if not e["call_id"]]
    assert reported == ["mcp__s__brackets", "mcp__s__invalid", "mcp__s__untyped"]
    assert model.requests[0].tools.isdisjoint(reported)


async def test_images_reach_the_model_and_read_only_tools_overlap(stack, model):
    model.script = in_turn([*[call("mcp__s__meet")] * 3, call("mcp__s__picture")], "done")
    await stack.run(mcp_servers=STDIO)
    assert [result["content"] for result in model.requests[1].results[:3]] == ["True"] * 3
    assert len(model.requests[1].images) == 1


def test_a_named_server_that_is_down_pauses_the_run_before_any_call(folder, model):
    folder.write("down", "")
    model.script = in_turn(call("mcp__s__write"), "done")
    paused = folder.run(folder.task(tools=["mcp__s__write"], mcp_servers=STDIO), code=3)
    assert paused["reason"] == "mcp: s: ValueError: THE-CAUSE"
    assert "An MCP server is down: s: ValueError: THE-CAUSE" in folder.stderr
    assert not model.requests
    (folder.path / "down").unlink()
    folder.run(paused["run_id"], command="resume")
    assert folder.read("written") == "x"


async def test_a_process_that_ended_between_calls_is_started_again_but_no_call_is_repeated(
    stack, model
):
    model.script = in_turn(
        [call("mcp__s__pids"), *ASK], [call("mcp__s__write"), call("mcp__s__crash")], "done"
    )
    await stack.run(mcp_servers=STDIO)
    pids = stack.of_type("tool_result")[3]["result_summary"].split()
    group = os.getpgid(int(pids[0]))
    os.kill(int(pids[0]), signal.SIGKILL)
    await soon(lambda: not Path(f"/proc/{group}").exists())
    await stack.last.send("Go on.")
    await stack.outcome(stack.last)
    assert stack.folder.read("written") == "xx"
    assert model.requests[-1].errors == ["The MCP server s failed: Connection closed"]


async def test_a_dropped_session_is_renewed_and_the_last_is_ended(use, stack):
    with serving(stack.folder, PROGRAM, port := free_port()):
        calls = call("mcp__s__forget"), call("mcp__s__write")
        assert (await use(*calls, mcp_servers=over_http(port)))[1] == "written"
        (stack.folder.path / "deleted").unlink(missing_ok=True)
        await soon((stack.folder.path / "deleted").exists)
    assert stack.folder.read("written") == "x"


async def test_an_approval_outlasts_a_call_that_could_not_be_sent(stack, model):
    model.script = in_turn(call("mcp__s__write"), "done")
    with serving(stack.folder, PROGRAM, port := free_port()):
        await stack.run(mcp_servers=over_http(port), approve=["mcp__*"])
    await stack.last.decide(stack.last.root_id, approved=True)
    assert (await stack.outcome(stack.last)).reason == "mcp: s: ConnectError"
    with serving(stack.folder, PROGRAM, port):
        await stack.last.resume()
        assert (await stack.outcome(stack.last)).result == "done"
    assert stack.folder.read("written") == "x"
    assert not model.requests[-1].errors


async def test_the_older_http_transport_works(use, stack):
    program = """import sys
from mcp.server import MCPServer
app = MCPServer("s")
app.tool(name="hello")(lambda: "hello")
app.run("sse", port=int(sys.argv[1]))"""
    with serving(stack.folder, "-c", program, port := free_port()):
        servers = {"s": {"type": "sse", "url": f"http://127.0.0.1:{port}/sse"}}
        assert await use(call("mcp__s__hello"), mcp_servers=servers) == ["hello"]
