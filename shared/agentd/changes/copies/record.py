"""What is stored about a private copy. Its folder can be made again from this alone."""

from typing import Literal

from msgspec import Struct

from agentd.changes.entries import Changes
from agentd.changes.journal import Pin
from agentd.changes.snapshot import Snapshot

# A copy is named after its actor, and one for `verify` is ACTOR.ATTEMPT. These two have no actor.
WORKSPACE = ""  # the user's own files
BRANCH = "branch"  # the copy of HEAD in which a run with `--branch` works


class GitState(Struct, frozen=True):
    head: str  # a commit
    index: str  # the path of a file in the folder of the run's copies
    is_detached: bool = False  # the copy is not on the user's branch, even at the same commit


class Layout(Struct, frozen=True):
    """A folder at one moment, sorted by how a copy of it gets each part."""

    files: Snapshot
    shared: dict[str, str]  # paths that are shown and not copied, each with the copy that has it
    caches: list[str]  # build and cache folders, which start empty
    protected: dict[str, str]  # each with the name of its Reason
    stand_ins: dict[str, bool]  # empty entries for what is shared or hidden; true for a folder
    visible_secrets: list[str]
    git: GitState | None = None  # None without a commit
    ignored_caches: list[str] = []  # those that are caches only as long as git ignores them
    unlike_the_workspace: list[str] = []  # only of BRANCH: files that have another version there


class Filling(Struct, frozen=True):
    """What a copy's folder was filled with. Whatever has changed since has a later time."""

    files: Snapshot
    ended_ns: int  # by the clock of the folder's file system
    folders: dict[str, int]  # their inodes, since moving a folder leaves its files' times alone
    pins: dict[str, Pin]
    caches: list[str]  # these two as in the Layout that it was filled by
    stand_ins: list[str]
    layer: Snapshot | None = None  # if it is an overlay, and so holds only what differs from this


class Objection(Struct, frozen=True):
    """Why a merge cannot land."""

    reason: Literal["conflict", "verify"]
    summary: str  # for the user
    details: str  # for the actor


class Trial(Struct, frozen=True):
    """One attempt to merge a copy."""

    number: int
    changes: Changes
    objection: Objection | None = None
    landing: Changes | None = None  # the steps in the parent's files, stored before the first


class Commits(Struct, frozen=True):
    start: str
    extends_branch: bool  # an earlier run has made the branch, and `start` is its tip
    result: str | None = None  # stored before the branch is made


class CopyRecord(Struct):
    """`due` and `filling` tell its state.

    With `due` alone it has no folder: it has not been used yet, or it has been shelved. With
    `filling` alone it is in use. With both, its folder has to be brought up to date. With neither,
    it has been merged.
    """

    parent: str
    base: Layout  # the parent's files, when this copy was taken or last brought up to date
    is_scratch: bool = False
    prefix: str = "."  # the workspace's path in its repository
    due: Snapshot | None = None  # what the folder must be made to hold before it is next used
    filling: Filling | None = None  # None while there is no folder
    trial: Trial | None = None
    marked: dict[str, int] = {}  # files given conflict markers, with their own lines of =======
    offered: set[str] = set()  # the files that it had to merge when it was brought up to date
    is_merged: bool = False
    commits: Commits | None = None  # only of BRANCH
