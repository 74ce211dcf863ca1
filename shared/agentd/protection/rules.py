"""The protections of one workspace, and the access that they leave an actor."""

from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from agentd.actors.grants import Access, Grant, Grants, access, covering, within
from agentd.protection.new_repositories import CONTROL_FILES
from agentd.protection.survey import Survey, lineage


class Reason(Enum):
    """Each value is what the model and the user are told."""

    SECRET = "it may hold credentials"
    EDITED_SECRET = "this is the committed version, since its local edits may hold credentials"
    REPOSITORY = "it is a repository's own data"
    RUN_BY_GIT = "it decides what git runs"
    GIT_POINTER = "it tells git where the repository is"
    PROGRAMS = "programs are started from it outside the sandbox"
    TOO_LARGE = "it is too large to save a copy of"
    UNREADABLE = "it cannot be read, so no copy of it can be saved"
    WATCHER = "it holds the events of runs"
    MCP_COMMAND = "an MCP server or --app runs it outside the sandbox"
    INTERNAL = "it is agentd's own state, or a socket"
    SHARED = "your private copy shares it with other actors"

    @property
    def access(self) -> Access:
        hides = self in (Reason.SECRET, Reason.WATCHER, Reason.INTERNAL)
        return Access.NONE if hides else Access.READ

    @property
    def access_if_named(self) -> Access:
        """The most that a grant which names the path can give."""
        if self is Reason.INTERNAL:
            return Access.NONE
        never_writable = (Reason.WATCHER, Reason.MCP_COMMAND, Reason.GIT_POINTER, Reason.SHARED)
        return Access.READ if self in never_writable else Access.WRITE

    @property
    def is_a_secret(self) -> bool:
        return self in (Reason.SECRET, Reason.EDITED_SECRET)

    @property
    def follows_from_the_name(self) -> bool:
        """`narrow_files` knows of these, so a parent decides whether its child may lift them."""
        return self.is_a_secret or self is Reason.REPOSITORY


class Verdict(NamedTuple):
    access: Access
    place: str | None = None  # the protected path that limits the access, if one does
    reason: Reason | None = None


@dataclass
class Protections:
    """Paths are relative to the run's workspace, which `survey` describes."""

    survey: Survey
    run_grants: Grants  # those of the run's root
    reasons: dict[str, Reason] = field(default_factory=dict)
    substitutes: dict[str, bytes] = field(default_factory=dict)  # what is shown in a file's place
    tracked_secrets: list[str] = field(default_factory=list)  # visible, whatever their names
    inodes: dict[str, int] = field(default_factory=dict)  # of the secrets that the run began with

    def add(self, path: str, reason: Reason) -> None:
        """Of two reasons for one path, the stricter holds."""
        reasons = (self.reasons.get(path, reason), reason)
        self.reasons[path] = min(reasons, key=lambda r: (r.access, r.access_if_named))

    def judge(self, path: str, grants: Grants) -> Verdict:
        """What an actor with these grants may do with the path."""
        if (own := covering(grants, path)) is None:
            return Verdict(Access.NONE)
        verdict = Verdict(own.access)
        for place in lineage(path):
            if reason := self.reasons.get(place):
                named = self._is_named(place, path, own)
                most = reason.access_if_named if named else reason.access
                if most < verdict.access:
                    verdict = Verdict(most, place, reason)
        return verdict

    def judge_by_name(self, path: str, grants: Grants) -> Verdict | None:
        """What keeps an actor from making a new file there, going by the names in its path."""
        above = (self.survey.listings.get(place) for place in list(lineage(path))[:-1])
        for_packages = "node_modules" in path.split("/") or any(
            listing and "pyvenv.cfg" in listing.files for listing in above
        )
        *_, folder, name = ["", *path.split("/")]
        is_named = any(grant.path == path for grant in self.run_grants)
        if folder.lower() == ".git" and name in CONTROL_FILES and not is_named:
            return Verdict(Access.READ, path, Reason.RUN_BY_GIT)
        match access(grants, path):
            case Access.NONE if not for_packages:
                return Verdict(Access.NONE, path, Reason.SECRET)
            case Access.READ:
                return Verdict(Access.READ, path, Reason.REPOSITORY)
        return None

    def substitute(self, path: str, grants: Grants) -> bytes | None:
        """What the actor sees in place of the file's content, if anything."""
        if path not in self.substitutes or (own := covering(grants, path)) is None:
            return None
        return None if self._is_named(path, path, own) else self.substitutes[path]

    def _is_named(self, place: str, path: str, own: Grant) -> bool:
        """Whether the grant that decides about `path` names the protected place or a part of it."""
        deciding = [covering(self.run_grants, path)]
        if self.reasons[place].follows_from_the_name:
            deciding.append(own)
        return all(g and g.path != "." and within(g.path, place) for g in deciding)
