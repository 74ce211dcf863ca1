"""A table of items with 2 kB results, saved to a file."""

import json
from collections.abc import Iterator

from rig import PLENTY, cpu_seconds, memory_mb, rig
from support.model import MODEL

STEP = {"name": "each", "for_each": "inputs.rows", "prompt": "LONG ${{ item.text }}", "tools": []}


def bulk(sizes: tuple[int, ...] = (2000, 20_000)) -> Iterator[str]:
    flow = {"model": MODEL, **PLENTY, "inputs": {"rows": None}}
    flow["steps"] = [STEP | {"save": "out.jsonl"}]
    for size in sizes:
        with rig() as on:
            worker = on.cluster()
            on.write("in.csv", "id,text\n" + "".join(f"{n},row {n}\n" for n in range(size)))
            on.write("flow.yaml", json.dumps(flow))
            before = cpu_seconds(worker)
            seconds = on.time("run", "flow.yaml", "--input-file", "rows=in.csv", "--quiet")
            assert on.read("out.jsonl").count('"completed"') == size
            arrivals, tenth = [arrived for arrived, _ in on.calls()], size // 10
            second, last = (
                1000 * (arrivals[end - 1] - arrivals[end - tenth]) / tenth
                for end in (2 * tenth, size)
            )
            yield (
                f"{size:,} items: {seconds:.1f} s; {second:.2f} ms an item in the second tenth and"
                f" {last:.2f} in the last; the worker's CPU"
                f" {1000 * (cpu_seconds(worker) - before) / size:.2f} ms an item, and its peak"
                f" memory {memory_mb(worker):.0f} MB"
            )
