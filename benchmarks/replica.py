"""What a step pays for the replica that acknowledges its hold."""

from collections.abc import Iterator
from contextlib import nullcontext

from rig import gap_ms, rig
from support.replica import Replica

CALLS = 200


def replica() -> Iterator[str]:
    for has_replica in (False, True):
        with rig() as on:
            on.cluster()
            assert on.redis
            with Replica(on.redis, on.root, required=True) if has_replica else nullcontext():
                on.redis.client.config_resetstat()
                on.time("run", on.loop(CALLS), "--quiet")
                used = on.redis.client.info("commandstats")
            scripts, info = (
                used[f"cmdstat_{name}"]["usec"] / CALLS for name in ("evalsha", "info")
            )
            yield (
                f"loop of {CALLS}, {'one replica' if has_replica else 'no replica'}:"
                f" gap {gap_ms(on.calls()):.2f} ms; for each call, Redis spends {scripts:.0f} µs in"
                f" scripts and {info:.0f} µs in INFO"
            )
