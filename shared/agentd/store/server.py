"""What the Redis server is like, and who is working on it."""

import msgspec
from msgspec import Struct

from agentd.errors import AgentdError
from agentd.store import queries
from agentd.store.connection import Connection
from agentd.store.migration import migrate
from agentd.tools.host import Host

SILENCE = 5.0  # seconds without a heartbeat, after which a worker counts as dead


class Server(Struct, frozen=True):
    version: str
    append_only: bool
    eviction: str | None  # the policy, if keys can be evicted


async def describe(redis: Connection) -> Server:
    """From INFO alone, since managed servers forbid CONFIG."""
    info = await redis.persist(redis.redis.info)
    policy = info.get("maxmemory_policy", "noeviction")
    return Server(
        version=str(info.get("redis_version", "7")),
        append_only=bool(info.get("aof_enabled")),
        eviction=None if policy == "noeviction" else policy,
    )


def why_unsafe(server: Server) -> str | None:
    if int(server.version.split(".")[0]) < 7:
        return f"Redis {server.version} is too old. Use Redis 7 or later, or Valkey."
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


async def live_workers(redis: Connection) -> dict[str, Host]:
    now, workers = await queries.heartbeats(redis)
    return {
        name: msgspec.json.decode(info, type=Host)
        for name, (beat, info) in workers.items()
        if now - beat < SILENCE
    }
