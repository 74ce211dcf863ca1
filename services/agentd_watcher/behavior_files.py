"""The file `actors/ACTOR/behavior.json`, for each actor.

A folder for each of a thousand like actors is slow to make and to delete, and takes 8 MB. So their
folders are links to one, which is named after its content and never changes.
"""

import shutil
from collections import defaultdict
from collections.abc import Mapping, Set
from contextlib import suppress
from pathlib import Path

import msgspec

from agentd.actors.blueprint import Behavior
from agentd.actors.events import ActorCreated
from agentd.text import digest
from agentd_watcher import jsonl

_FEWEST_TO_SHARE = 10


class BehaviorFiles:
    def __init__(self, home: Path, writer: str) -> None:
        """Several may write at once, each with its own name as `writer`."""
        self._folder, self._draft = home / "actors", f".{writer}"

    def write(self, run_id: str, behaviors: Mapping[str, Behavior], may_share: Set[str]) -> None:
        by_content: defaultdict[bytes, list[str]] = defaultdict(list)
        for actor_id, behavior in behaviors.items():
            by_content[msgspec.json.encode(behavior)].append(actor_id)
        for content, actors in by_content.items():
            sharing = [actor_id for actor_id in actors if actor_id in may_share]
            linked = (
                self._link(run_id, sharing, content) if len(sharing) >= _FEWEST_TO_SHARE else ()
            )
            for actor_id in set(actors).difference(linked):
                self._write_in(self._folder / actor_id, content)

    def _link(self, run_id: str, actors: list[str], content: bytes) -> list[str]:
        """Gives those that it could link. The others have a folder, or the disk has no links."""
        shared, linked = f".{run_id}/{digest(content)}", []
        self._write_in(self._folder / shared, content)
        for actor_id in actors:
            with suppress(OSError):
                (self._folder / actor_id).symlink_to(shared)
                linked.append(actor_id)
        return linked

    def _write_in(self, folder: Path, content: bytes) -> None:
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            if folder.is_symlink():
                folder.unlink()
                folder.mkdir(exist_ok=True)
        (folder / self._draft).write_bytes(msgspec.json.format(content) + b"\n")
        (folder / self._draft).replace(folder / "behavior.json")


def forget_actors(home: Path, run_id: str) -> None:
    """Deletes the folders of a run's actors. Its events say which they are, and stay."""
    for event in jsonl.Tail(jsonl.events_file(home, run_id)).read():
        if isinstance(event, ActorCreated) and event.child_id.replace("-", "").isalnum():
            if (folder := home / "actors" / event.child_id).is_symlink():
                folder.unlink(missing_ok=True)
            else:
                shutil.rmtree(folder, ignore_errors=True)
    shutil.rmtree(home / "actors" / f".{run_id}", ignore_errors=True)
