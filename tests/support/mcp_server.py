"""An MCP server with the oddities of real ones: `mcp_server.py` on stdio, or `mcp_server.py PORT`.

It is written by hand, since it starts far sooner than the SDK's and can misbehave.
"""

import json
import os
import subprocess
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="
meeting, sessions, printing = threading.Barrier(3, timeout=20), set(), threading.Lock()


def say(text, **more):
    return {"content": [{"type": "text", "text": str(text)}], **more}


def picture(data):
    return {"content": [{"type": "image", "data": data, "mimeType": "image/png"}]}


def write():
    with Path("written").open("a") as file:
        file.write("x")
    return say("written")


TOOLS = {
    "pids": lambda: say(f"{os.getpid()} {subprocess.Popen(['sleep', '600']).pid}"),
    "level": lambda: say(os.environ["LEVEL"]),
    "rows": lambda: say("Found 1 row.", structuredContent={"rows": ["ROW-1"]}),
    "same": lambda: say('{"a": 1}', structuredContent={"a": 1}),
    "link": lambda: {"content": [{"type": "resource_link", "uri": "file:///r.csv", "name": "r"}]},
    "picture": lambda: picture(PNG),
    "torn": lambda: picture(PNG[:60]),
    "meet": lambda: say(meeting.wait() >= 0),
    "write": write,
    "forget": lambda: say(sessions.clear()),
    "crash": lambda: (write(), os._exit(1)),
}
LISTED = [
    {
        "name": name,
        "inputSchema": {"type": "object"},
        "annotations": {"readOnlyHint": name == "meet"},
    }
    for name in TOOLS
]
for name, properties in (("brackets", {"a[b]": {}}), ("invalid", {"a": {"required": True}})):
    LISTED.append({"name": name, "inputSchema": {"type": "object", "properties": properties}})
LISTED.append({"name": "untyped", "inputSchema": {"type": "array"}})


def answer(asked):
    match asked["method"]:
        case "initialize":
            about = {"serverInfo": {"name": "s", "version": "1"}, "capabilities": {"tools": {}}}
            reply = {"result": {"protocolVersion": "2025-06-18", **about}}
        case "tools/list":
            reply = {"result": {"tools": LISTED}}
        case "tools/call":
            reply = {"result": TOOLS[asked["params"]["name"]]()}
        case _:
            reply = {"error": {"code": -32601, "message": "no such method"}}
    return json.dumps({"jsonrpc": "2.0", "id": asked["id"], **reply})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
        session = self.headers["mcp-session-id"]
        if asked["method"] == "initialize":
            sessions.add(session := uuid.uuid4().hex)
        if session not in sessions:
            self.send_error(404 if session else 400)
            return
        body = answer(asked).encode() if "id" in asked else b""
        self.send_response(200 if body else 202)
        self.send_header("content-type", "application/json")
        self.send_header("mcp-session-id", session)
        self.end_headers()
        self.wfile.write(body)

    def do_DELETE(self):
        Path("deleted").touch()
        self.send_response(200)
        self.end_headers()


def reply_on_stdout(asked):
    line = answer(asked)
    with printing:
        print(line, flush=True)


if Path("down").exists():
    raise ValueError("THE-" + "CAUSE")
if sys.argv[1:]:
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
for line in sys.stdin:
    if "id" in (message := json.loads(line)):
        threading.Thread(target=reply_on_stdout, args=[message]).start()
if Path("stubborn").exists():
    threading.Event().wait(600)
