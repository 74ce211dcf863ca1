"""The command `rm`."""

from agentd.backend import find, open_backend
from agentd.errors import AgentdError
from agentd_cli.output import tell
from agentd_watcher.removal import delete_files


async def rm(prefix: str) -> int:
    async with open_backend(on_notice=tell) as backend:
        run_id, actor_id = await find(backend, prefix)
        if actor_id:
            raise AgentdError(f"{actor_id} is an actor. To delete its run: agentd rm {run_id}")
        home = await backend.remove(run_id)
        delete_files(home, backend.saved_work_folder, run_id)
    tell(f"Deleted {run_id}.")
    return 0
