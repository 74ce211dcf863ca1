"""Prints the figures of docs/performance.md. Name groups to run only those."""

import sys

from bulk import bulk
from commands import saving, tools, views
from isolation import isolation
from jobs import batches, holds
from library import library
from overhead import overhead
from page import page, unwatched
from replica import replica
from scale import cluster, growth, sleepers, takeover
from spend import spend
from turns import reads, reuse

JOBS = (holds, reuse, batches, bulk)
ENGINE = (overhead, library, growth, cluster, sleepers, takeover, replica, spend)
TOOLS = (views, page, unwatched, tools, reads, saving, isolation)
GROUPS = {group.__name__: group for group in (*JOBS, *ENGINE, *TOOLS)}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(GROUPS):
        sys.exit(f"No group {', '.join(unknown)}. There are: {', '.join(GROUPS)}.")
    for name in sys.argv[1:] or GROUPS:
        print(f"\n{name}")
        for line in GROUPS[name]():
            print(f"  {line}", flush=True)
