"""The bill, by the mock's model of the prompt cache. Its token is four bytes."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from support.model import DOLLARS_PER_MILLION, MODEL, Model, Say, by_task, call
from support.processes import Folder


def _share_of_uncached(model: Model) -> float:
    def uncached(usage: dict[str, int]) -> float:
        rates = DOLLARS_PER_MILLION
        return sum(
            n * rates[k if k == "output_tokens" else "input_tokens"] for k, n in usage.items()
        )

    share = model.usd * 1e6 / sum(uncached(request.usage) for request in model.requests)
    model.requests.clear()
    return share


def spend() -> Iterator[str]:
    with Model() as model, tempfile.TemporaryDirectory() as root:
        folder = Folder(Path(root), model.url)
        folder.write("page.txt", "Forty characters make up this very line\n" * 60)
        model.script = by_task(Go=[call("read", path="page.txt")] * 50 + ["done"])
        folder.run(folder.task())
        yield f"a conversation of 50 turns: {_share_of_uncached(model):.2f} of the uncached price"

        model.script = lambda request: Say("ok", delay=1)
        folder.write("each.md", "Forty characters make up this very rule\n" * 600)
        steps = "steps: [{name: each, run: each.md, for_each: '${{ range(40) }}'}]"
        folder.run(folder.write("f.yaml", f"model: {MODEL}\n{steps}"), "--cost-limit", "50")
        yield f"40 children under 24 kB of instructions: {_share_of_uncached(model):.2f} of it"

        model.script = lambda request: "ok"
        for title, keys in (
            ("all tools", {}),
            ("read and grep", {"tools": "read, grep"}),
            ("no tools", {"tools": []}),
        ):
            folder.run(folder.task(**keys))
            body = model.requests[-1].body
            system, tools = (
                len(json.dumps(body.get(part, ""))) // 4 for part in ("system", "tools")
            )
            yield f"added to each call, with {title}: {system} tokens of prompt, {tools} of tools"
