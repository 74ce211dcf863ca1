"""Bringing the runs that an earlier release stored to today's format.

Format 2 keeps the root's workspace and files in the run's setup, for saved work. All else that it
adds to records, events and rows has a default, so those are read as they are.
"""

from msgspec.structs import replace

from agentd.actors.events import FORMAT
from agentd.store import encoding, queries
from agentd.store.connection import Connection


async def migrate(redis: Connection) -> None:
    """Safe to repeat, and to run in several processes at once. Older releases then stop."""
    if await queries.migrated_to(redis) == FORMAT:
        return
    await redis.post("begin_migration")
    for run_id in await queries.run_ids(redis):
        root_id = await queries.run_field(redis, run_id, "root")
        if root_id and await queries.run_field(redis, run_id, "format") == "1":
            root = await queries.blueprint(redis, root_id)
            setup = replace(
                await queries.setup(redis, run_id),
                workspace=root.settings.workspace,
                files=root.capabilities.files,
            )
            await redis.post("migrate_run", run=run_id, setup=encoding.json_text(setup))
    await redis.post("finish_migration")
