"""What a turn need not wait for, and what a run need not pay for again."""

import json
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rig import rig, timed
from support.model import MODEL, Model, by_task, call
from support.processes import Folder
from support.site import Site


class _SlowPages(dict[str, Any]):
    def __getitem__(self, path: str) -> Any:
        time.sleep(1)
        return 200, {}, b"a page"


def reads() -> Iterator[str]:
    with Model() as model, tempfile.TemporaryDirectory() as root:
        folder = Folder(Path(root), model.url)
        with Site(folder.root / "site") as site:
            site.socket.listen(64)  # by default, the sixth connection at once may wait a second
            site.pages = _SlowPages.fromkeys(f"/{number}" for number in range(8))
            fetches = [call("fetch", url=site.url + path) for path in site.pages]
            model.script = by_task(Go=[fetches, fetches, "done"])
            folder.run(folder.task(capabilities={"network": [site.host]}))
        first, second, last = model.requests
        assert not last.errors
        yield f"eight reads of 1 s in one reply: {second.arrived - first.answered:.2f} s"
        yield f"the same in the next reply: {last.arrived - second.answered:.2f} s"


def reuse(items: int = 1000) -> Iterator[str]:
    with rig() as folder:

        def run(last_prompt: str, *options: str) -> str:
            each = {"name": "each", "for_each": f"${{{{ range({items}) }}}}", "prompt": "TURNS 1"}
            steps = [each, {"name": "report", "prompt": last_prompt, "tools": []}]
            file = folder.write("flow.yaml", json.dumps({"model": MODEL, "steps": steps}))
            outcome: dict[str, Any] = {}
            arguments = (file, "--cost-limit", "1000", *options)
            seconds = timed(lambda: outcome.update(folder.run(*arguments)))
            calls = f"{len(folder.calls()):,} calls made, {outcome['reused_calls']:,} reused"
            return f"{calls}, ${outcome['cost_usd']:.4f}, {seconds:.1f} s"

        yield f"{items:,} two-call items and a report: {run('Report.')}"
        yield f"again with the report's prompt edited: {run('Report briefly.', '--reuse', 'last')}"
