"""A scripted model behind the Messages API, on loopback. It keeps its own bill.

A test gives it a function from a Request to what the model says. A token is four bytes.
A call that is dropped, by either side, is billed in full.
"""

import asyncio
import base64
import hashlib
import io
import itertools
import json
import math
import re
import threading
import time
from dataclasses import dataclass, field

from aiohttp import web

from support.batches import Batches

MODEL = "claude-sonnet-4-6"
DOLLARS_PER_MILLION = {
    "input_tokens": 3,
    "output_tokens": 15,
    "cache_creation_input_tokens": 3.75,
    "cache_read_input_tokens": 0.3,
}
ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def call(name, /, **arguments):
    return {"type": "tool_use", "name": name, "input": arguments}


def bash(command, **more):
    return call("bash", command=command, **more)


THOUGHT = {"type": "thinking", "thinking": "Hm."}
WAIT = call("wait")


@dataclass
class Say:
    """Blocks or text, and how they arrive."""

    content: object = ()
    delay: float = 0
    until: threading.Event | None = None  # the reply begins, and is then held back until this
    writes_first: bool = False  # its content comes at once, and only its end is held back
    tokens: int | None = None
    stop: str | None = None
    breaks: str | None = None  # "drop", "error" or "silence", after the first event
    usage: dict = field(default_factory=dict)


@dataclass
class Error:
    status: int
    message: str = "no"
    retry_after: float | None = None
    code: str | None = None
    headers: dict = field(default_factory=dict)

    def body(self):
        details = {"details": {"error_code": self.code}} if self.code else {}
        kind = ERROR_TYPES.get(self.status, "api_error")
        return {"type": "error", "error": {"type": kind, "message": self.message, **details}}

    def response(self):
        """A message that starts with "<" is a gateway's page."""
        headers = self.headers | (
            {"retry-after": str(self.retry_after)} if self.retry_after else {}
        )
        if self.message.startswith("<"):
            page = {"text": self.message, "content_type": "text/html"}
            return web.Response(status=self.status, headers=headers, **page)
        return web.json_response(self.body(), status=self.status, headers=headers)


EXPIRED = Error(408, "for a request in a batch")


def _images(blocks):
    for block in [] if isinstance(blocks, str) else blocks:
        if block.get("type") == "image":
            yield block
        yield from _images(block.get("content", []))


def picture_of(image):
    """An image block, opened with Pillow."""
    from PIL import Image

    return Image.open(io.BytesIO(base64.b64decode(image["source"]["data"], validate=True)))


def _tokens(raw):
    """Of one encoded block. An image costs by its size in pixels, and not by its bytes."""
    images = list(_images([json.loads(raw)])) if b'"base64"' in raw else []
    sizes = (picture_of(image).size for image in images)
    patches = sum(min(math.ceil(w / 28) * math.ceil(h / 28), 4784) for w, h in sizes)
    return patches + (len(raw) - sum(len(image["source"]["data"]) for image in images)) // 4


def _image_complaints(body):
    images = list(_images(body["messages"]))
    if len(images) > 100:
        yield "too many images"
    for image in images:
        try:
            picture = picture_of(image)
            picture.load()
        except (OSError, ValueError):
            yield "an image cannot be processed"
            continue
        if picture.format not in ("JPEG", "PNG", "GIF", "WEBP"):
            yield "an image has an unknown format"
        if image["source"]["media_type"] != picture.get_format_mimetype():
            yield "an image does not match its media type"
        if max(picture.size) > (2000 if len(images) > 20 else 8000):
            yield "an image has too many pixels"
        if len(image["source"]["data"]) > 10 * 2**20:
            yield "an image has too many bytes"


def _texts(content):
    if isinstance(content, str):
        return [content]
    parts = (block.get("text", block.get("content", [])) for block in content)
    return [text for part in parts for text in _texts(part)]


class Request:
    def __init__(self, body):
        self.body, self.arrived, self.answered, self.usd, self.usage = (
            body,
            time.time(),
            None,
            0,
            {},
        )
        users = [m["content"] for m in body["messages"] if m["role"] == "user"]
        self.step = len(body["messages"]) - len(users)
        self.task, self.latest = "\n".join(_texts(users[0])), "\n".join(_texts(users[-1]))
        self._users, self.batched = users, False

    @property
    def system(self):
        return "\n".join(_texts(self.body.get("system", [])))

    @property
    def heard(self):
        return "\n".join(text for content in self._users for text in _texts(content))

    @property
    def tools(self):
        """Less `read_more`, which comes with any other."""
        return {tool["name"] for tool in self.body.get("tools", [])} - {"read_more"}

    @property
    def asks_for_summary(self):
        return "Write only the summary." in self.latest

    @property
    def results(self):
        blocks = (b for content in self._users if isinstance(content, list) for b in content)
        return [block for block in blocks if block["type"] == "tool_result"]

    @property
    def images(self):
        return [image for content in self._users for image in _images(content)]

    @property
    def errors(self):
        return [result["content"] for result in self.results if result.get("is_error")]

    @property
    def children(self):
        return re.findall(r'"actor_id": "([^"]+)"', self.heard)

    def identity(self, key="actor_id"):
        found = re.findall(rf"^{key}: (\S+)", self.system, re.MULTILINE)
        return found[-1] if found else None


def _parts(body, messages):
    """The prompt as the cache and signatures see it: each block, and whether it is a breakpoint."""
    blocks = [*body.get("tools", []), *body.get("system", [])]
    for message in messages:
        content = message["content"]
        blocks += [{"text": content}] if isinstance(content, str) else content
    for block in blocks:
        bare = {key: value for key, value in block.items() if key != "cache_control"}
        yield json.dumps(bare, sort_keys=True).encode(), "cache_control" in block


def _signature(body, position):
    before = _parts(body, body["messages"][:position])
    return hashlib.sha1(b"".join(raw for raw, _ in before)).hexdigest()


def _complaints(body):
    """What the real service answers with a 400."""
    if sum(marked for _, marked in _parts(body, body["messages"])) > 4:
        yield "too many cache breakpoints"
    for tool in body.get("tools", []):
        if not re.fullmatch(r"[\w-]{1,64}", tool["name"], re.ASCII):
            yield f"bad tool name {tool['name']}"
        if tool["input_schema"].keys() & {"anyOf", "oneOf", "allOf"}:
            yield "a union at the top of a schema"
    awaited = []
    for position, message in enumerate(body["messages"]):
        blocks = message["content"]
        blocks = [{"type": "text", "text": blocks}] if isinstance(blocks, str) else blocks
        if not blocks or message["role"] != ("user", "assistant")[position % 2]:
            yield "an empty or misplaced message"
        answered = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        if answered != awaited or any(b["type"] != "tool_result" for b in blocks[: len(awaited)]):
            yield "tool calls and results do not pair up"
        awaited = [block["id"] for block in blocks if block["type"] == "tool_use"]
        for block in blocks:
            if not str(block.get("text", block.get("content", "x"))).strip():
                yield "a blank block"
            if block["type"] == "thinking" and block["signature"] != _signature(body, position):
                yield "a thinking block is bound to a different conversation"
    if body["messages"][-1]["role"] != "user":
        yield "a prefill"


def _sse(*events):
    return "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events).encode()


def _streamed(index, block):
    if block["type"] == "tool_use":
        text = block.get("raw") or json.dumps(block["input"])
        opening = {"type": "tool_use", "id": block["id"], "name": block["name"], "input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": p} for p in (text[:5], text[5:])]
    else:
        fields = [name for name in ("text", "thinking", "signature") if name in block]
        opening = {"type": block["type"], **dict.fromkeys(fields, "")}
        deltas = [{"type": f"{name}_delta", name: block[name]} for name in fields]
    yield {"type": "content_block_start", "index": index, "content_block": opening}
    yield from ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
    yield {"type": "content_block_stop", "index": index}


class Model:
    def __init__(self, host="127.0.0.1", *, strict=True):
        self.script = lambda request: "ok"
        self.window, self.requests, self.rejected, self.errors = 1_000_000, [], [], []
        self.open = self.most_open = self.counted = 0
        self.most_output, self.count_error = 64_000, None
        self.batches = Batches(self._answer_batched)
        self.dialect = lambda event: None  # changes each event of a stream, as another server would
        self._host, self._strict, self._cache, self._ids = host, strict, set(), itertools.count()

    @property
    def usd(self):
        return sum(request.usd for request in self.requests)

    def asked(self, marker):
        return [request for request in self.requests if marker in request.task]

    def __enter__(self):
        listening = threading.Event()
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._serve(listening)), daemon=True
        )
        self._thread.start()
        listening.wait()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    async def _serve(self, listening):
        self._loop, self._closing = asyncio.get_running_loop(), asyncio.Event()
        server = web.Server(self._handle, access_log=None, handler_cancellation=True)
        listener = await self._loop.create_server(server, self._host, 0, backlog=4096)
        self.url = f"http://{self._host}:{listener.sockets[0].getsockname()[1]}"
        listening.set()
        await self._closing.wait()
        listener.close()
        for connection in server.connections:
            connection.force_close()

    async def _handle(self, http):
        if "/batches" in http.path:
            return await self.batches.handle(http)
        if http.method == "GET":
            return web.json_response({"max_tokens": self.most_output})
        raw = await http.content.read()
        arrived, body = time.time(), json.loads(raw)
        if complaint := self._strict and next(_image_complaints(body), None):
            self.rejected.append(complaint)
            return Error(400, complaint).response()
        usage, entries = self._read_cache(body, len(raw))
        tokens = sum(usage.values())
        if http.path.endswith("count_tokens"):
            self.counted += 1
            counted = web.json_response({"input_tokens": tokens})
            return self.count_error.response() if self.count_error else counted
        request = Request(body)
        request.arrived = arrived
        said = self._ask(request, tokens)
        if isinstance(said, Error):
            return said.response()
        self.open += 1
        self.most_open = max(self.most_open, self.open)
        try:
            return await self._stream(http, request, said, usage, entries)
        finally:
            self.open -= 1
            request.body = body if self._strict else None
            request._users = request._users if self._strict else None

    def _ask(self, request, tokens):
        if tokens > self.window:
            said = Error(400, f"prompt is too long: {tokens} tokens > {self.window} maximum")
        elif complaint := self._strict and next(_complaints(request.body), None):
            self.rejected.append(complaint)
            said = Error(400, complaint)
        else:
            said = self.script(request)
        (self.errors if isinstance(said, Error) else self.requests).append(request)
        return said if isinstance(said, Say | Error) else Say(said)

    def _answer_batched(self, body):
        """At half price, and with the worst luck: it never reads the cache, and pays to write it."""
        usage, _ = self._read_cache(body, len(json.dumps(body)))
        if read := usage.pop("cache_read_input_tokens", 0):
            usage["cache_creation_input_tokens"] += read
        request = Request(body)
        request.batched = True
        said = self._ask(request, sum(usage.values()))
        if isinstance(said, Error):
            return (
                {"type": "expired"}
                if said is EXPIRED
                else {"type": "errored", "error": said.body()}
            )
        blocks, stop, usage = self._compose(request, said, usage)
        request.usd, request.answered = request.usd / 2, time.time()
        return {
            "type": "succeeded",
            "message": {"content": blocks, "stop_reason": stop, "usage": usage},
        }

    def _read_cache(self, body, size):
        if not self._strict:
            return {"input_tokens": size // 4}, []
        so_far, tokens, ends, marks = hashlib.sha1(body["model"].encode()), 0, [], []
        for raw, marked in _parts(body, body["messages"]):
            so_far.update(raw)
            tokens += _tokens(raw)
            ends.append((so_far.hexdigest(), tokens))
            marks += [len(ends)] * (marked and tokens >= 1024)
        in_reach = [end for mark in marks for end in ends[max(mark - 20, 0) : mark]]
        read = max((count for key, count in in_reach if key in self._cache), default=0)
        written = ends[marks[-1] - 1][1] - read if marks else 0
        usage = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
        return {"input_tokens": tokens - read - written, **usage}, [ends[m - 1][0] for m in marks]

    def _compose(self, request, said, usage):
        """Bills the reply, and gives its blocks, its stop reason and its usage."""
        body = request.body
        parts = [said.content] if isinstance(said.content, str | dict) else said.content
        blocks = [{"type": "text", "text": p} if isinstance(p, str) else dict(p) for p in parts]
        for block in blocks:
            if block["type"] == "tool_use":
                block["id"] = f"toolu_{next(self._ids):024}"
            elif block["type"] == "thinking":
                block["signature"] = _signature(body, len(body["messages"]))
        tokens = said.tokens or len(json.dumps(blocks)) // 4
        stop = said.stop or ("tool_use" if any("id" in block for block in blocks) else "end_turn")
        stop = "max_tokens" if tokens > body["max_tokens"] else stop
        usage = {**usage, "output_tokens": min(tokens, body["max_tokens"]), **said.usage}
        price = sum((usage.get(k) or 0) * rate for k, rate in DOLLARS_PER_MILLION.items()) / 1e6
        request.usd, request.usage = (
            price * (1.1 if usage.get("inference_geo") == "us" else 1),
            usage,
        )
        return blocks, stop, usage

    async def _stream(self, http, request, said, usage, entries):
        body = request.body
        blocks, stop, usage = self._compose(request, said, usage)
        start = {"type": "message_start", "message": {"usage": usage | {"output_tokens": 1}}}
        events = [event for index, block in enumerate(blocks) for event in _streamed(index, block)]
        events.append({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage})
        for event in (start, *events):
            self.dialect(event)
        early = len(events) - 1 if said.writes_first else 0
        opening, rest = (
            _sse(start, *events[:early]),
            _sse(*events[early:], {"type": "message_stop"}),
        )
        headers = {"content-type": "text/event-stream", "request-id": "req_1"}
        if not body.get("stream"):  # as the benchmarks' rival asks
            await asyncio.sleep(said.delay)
            request.answered = time.time()
            message = {"id": "m", "type": "message", "role": "assistant", "model": body["model"]}
            return web.json_response(
                message | {"content": blocks, "stop_reason": stop, "usage": usage}
            )
        if not (said.delay or said.until or said.breaks):
            self._cache.update(entries)
            request.answered = time.time()
            return web.Response(body=opening + rest, headers=headers)
        response = web.StreamResponse(headers=headers)
        await asyncio.sleep(said.delay / 10)
        self._cache.update(entries)
        await response.prepare(http)
        await response.write(opening)
        await asyncio.sleep(3600 if said.breaks == "silence" else said.delay * 0.9)
        while said.until and not said.until.is_set():
            await asyncio.sleep(0.01)
        if said.breaks == "error":
            request.usd = 0
            error = {"type": "overloaded_error", "message": "Overloaded"}
            await response.write(_sse({"type": "error", "error": error}))
        elif not said.breaks:
            request.answered = time.time()
            await response.write(rest)
        return response


def in_turn(*replies):
    """A script for one actor: these replies, and then the last for ever."""
    queue = list(replies)
    return lambda request: queue.pop(0) if len(queue) > 1 else queue[0]


def by_task(**scripts):
    """A script for several. Each key is a word of a task, and its value has a reply for each step."""

    def script(request):
        steps = next(steps for word, steps in scripts.items() if word in request.task)
        reply = steps[min(request.step, len(steps) - 1)]
        return reply(request) if callable(reply) else reply

    return script


def counting_tree(depth, width, delay=lambda: 0):
    """Every actor adds up its children, so the root's answer is the number of leaves."""

    def script(request):
        level = int(re.search(r"DEPTH (\d+)", request.task)[1])
        if level < depth and not request.step:
            said = [call("create", task=f"DEPTH {level + 1}")] * width + [WAIT]
        else:
            counts = map(int, re.findall(r"leaves=(\d+)", request.heard))
            said = [f"leaves={sum(counts) if level < depth else 1}"]
        return Say([THOUGHT, *said], delay=delay())

    return script
