"""What the Redis server is like, and who is working on it."""

from functools import partial
from typing import Any

import msgspec
from msgspec import Struct
from redis import ResponseError

from agentd.errors import AgentdError
from agentd.store import queries
from agentd.store.connection import FULL, IN_CLUSTER_MODE, Connection
from agentd.store.migration import migrate
from agentd.tools.host import Host

OLDEST_VERSION = 7
SILENCE = 5.0  # seconds without a heartbeat, after which a worker counts as dead


class Server(Struct, frozen=True):
    version: str
    in_cluster_mode: bool
    is_known: bool = False  # whether this user may ask for the rest
    append_only: bool = False
    eviction: str | None = None  # the policy, if keys can be evicted
    is_full: bool = False
    replicas: int = 0


async def describe(redis: Connection) -> Server:
    """From INFO, since managed servers forbid CONFIG. A user without that still has HELLO."""
    if not (info := await redis.persist(partial(_if_allowed, redis, "INFO"))):
        said = await redis.persist(partial(_if_allowed, redis, "HELLO")) or []
        hello = dict(zip(said[::2], said[1::2], strict=True))
        return Server(hello.get("version", str(OLDEST_VERSION)), hello.get("mode") == "cluster")
    policy = info.get("maxmemory_policy", "noeviction")
    return Server(
        version=str(info.get("redis_version", OLDEST_VERSION)),
        in_cluster_mode=bool(info.get("cluster_enabled")),
        is_known=True,
        append_only=bool(info.get("aof_enabled")),
        eviction=None if policy == "noeviction" else policy,
        is_full=0 < info.get("maxmemory", 0) < info.get("used_memory", 0),
        replicas=info.get("connected_slaves", 0),
    )


async def _if_allowed(redis: Connection, command: str) -> Any:
    try:
        return await redis.redis.execute_command(command)  # type: ignore[no-untyped-call]
    except ResponseError:
        return None


def why_unsafe(server: Server) -> str | None:
    if int(server.version.split(".")[0]) < OLDEST_VERSION:
        return f"Redis {server.version} is too old. Use Redis 7 or later, or Valkey."
    if server.in_cluster_mode:
        return IN_CLUSTER_MODE
    if server.eviction:
        return (
            f"This Redis may evict keys (maxmemory-policy {server.eviction}), and with them"
            " messages and the record of what was spent. Set maxmemory-policy to noeviction."
        )
    return None


async def make_ready(redis: Connection) -> None:
    """Refuses a server on which runs are not safe, and migrates what earlier releases stored."""
    if problem := why_unsafe(await describe(redis)):
        raise AgentdError(problem)
    await migrate(redis)


async def report_if_full(redis: Connection) -> None:
    if (await describe(redis)).is_full:
        redis.report_outage(FULL)


async def live_workers(redis: Connection) -> dict[str, Host]:
    now, workers = await queries.heartbeats(redis)
    return {
        name: msgspec.json.decode(info, type=Host)
        for name, (beat, info) in workers.items()
        if now - beat < SILENCE
    }
