"""A run on a branch: it works in a copy of HEAD, and its changes become one commit."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from agentd.actors.grants import read_write
from agentd.changes.content_store import ContentStore
from agentd.changes.copies.copies import Copies
from agentd.changes.copies.ignored import copy_outer_ignore_rules, has_ignore_rules
from agentd.changes.copies.layout import lies_in
from agentd.changes.copies.record import BRANCH, WORKSPACE, Commits, CopyRecord, GitState, Layout
from agentd.changes.copies.site import CopyRepositories, CopySite
from agentd.changes.copies.user_repository import UserRepository
from agentd.changes.entries import Entry
from agentd.changes.saved_work import SavedWork
from agentd.changes.snapshot import Snapshot, find_writable
from agentd.folders import remove
from agentd.protection.rules import Protections, Reason
from agentd.protection.survey import lineage, outermost, survey


def begin(copies: Copies, name: str, earlier_run: str | None) -> None:
    """Takes the copy of HEAD. A `retry` or `continue` goes on from the earlier run."""
    if (copy := copies[BRANCH]).exists():
        return
    repository = UserRepository(copies.site.git)
    earlier = Copies(SavedWork(copies.saved.home, earlier_run or ""), copies.site)
    has_earlier = earlier_run and Copies.find(earlier.saved, [BRANCH])
    left = earlier[BRANCH].record().commits if has_earlier else None
    extends_branch = bool(left and (left.result or left.extends_branch))
    workspace = copies.layout_of(WORKSPACE)
    copy.place.mkdir(parents=True, exist_ok=True)
    if left and not left.result:  # before the check, so that a refused retry can be retried
        _take_over(copies, earlier)
    start = repository.check_branch(name) if extends_branch else repository.check_new_branch(name)
    if copy.exists():
        return
    with tempfile.TemporaryDirectory(dir=copies.home) as top:
        repository.check_out(start, copies.prefix, top, index := copy.place / "index")
        copy_outer_ignore_rules(copies.site, copies.prefix, Path(top))
        head = CopySite.of(copies.site, Path(top, copies.prefix), index)
        submodules = repository.submodules(start, copies.prefix)
        with copies.store(head.folder) as store:
            layout = _layout_of_head(head, submodules, workspace, store)
    git = GitState(start, str(index.relative_to(copies.home)), is_detached=True)
    layout, commits = replace(layout, git=git), Commits(start, extends_branch)
    copy.create(CopyRecord(WORKSPACE, layout, prefix=copies.prefix, commits=commits))


def _take_over(copies: Copies, earlier: Copies) -> None:
    """A retry keeps the results of completed steps, and so needs all the files that they made."""
    old, new = earlier[BRANCH], copies[BRANCH]
    record = old.record()
    with copies.store(copies.site.folder) as store:
        for files in (record.base.files, record.due, record.filling and record.filling.files):
            if files:
                store.keep(files.tree)
    shutil.copyfile(old.place / "index", new.place / "index")
    if record.filling:
        new.root.parent.mkdir(exist_ok=True)
        remove(new.root)
        old.shelve(move_folder_to=new.root)
    new.create(record)


def _layout_of_head(
    head: CopySite, submodules: set[str], workspace: Layout, store: ContentStore
) -> Layout:
    """HEAD's files, with what the workspace ignores, shares and hides laid beside them."""
    surveyed = survey(head.folder)
    found = find_writable(Protections(surveyed, read_write(head.grants)), set())
    folders = {p: Entry(s.st_mode) for p, s in found.items() if Entry(s.st_mode).is_folder}
    files = store.save_with_modes({p: s.st_mode for p, s in found.items() if p not in folders})
    tracked = {above for path in files for above in lineage(path)}
    dot_gits = (Path(path) for path in workspace.shared if Path(path).name == ".git")
    clones = {str(path.parent) for path in dot_gits} - tracked - {"."}
    clones = {path for path in outermost(clones) if not lies_in(path, files.keys())}
    ignored_clones = head.repositories.untracked_and_ignored(f"{path}/" for path in clones)
    absent = {path for path in clones - submodules if f"{path}/" not in ignored_clones}
    beside = outermost({*workspace.stand_ins, *clones, *submodules} - tracked) - absent
    beside = {path for path in beside if not lies_in(path, files.keys())}
    taken = {*beside, *absent, *files}
    in_workspace = workspace.files.entries(store)
    others = {
        path: entry
        for path, entry in in_workspace.items()
        if path not in tracked and not lies_in(path, taken)
    }
    ignored = _ignored_on_the_branch(others, head, store)
    with_folders = {above for path in ignored for above in lineage(path)} & others.keys()
    entries = {path: others[path] for path in with_folders} | folders | files
    secrets = {reason.name for reason in Reason if reason.is_a_secret}
    return Layout(
        files=Snapshot.of({p: e for p, e in entries.items() if not lies_in(p, beside)}, store),
        shared={path: WORKSPACE for path in beside if path not in workspace.protected},
        caches=[
            path for path in workspace.caches if not (path in tracked or lies_in(path, absent))
        ],
        ignored_caches=workspace.ignored_caches,
        protected={
            path: reason
            for path, reason in workspace.protected.items()
            if path in beside or (path in entries and not (path in files and reason in secrets))
        },
        stand_ins={path: workspace.stand_ins.get(path, True) for path in beside},
        visible_secrets=[path for path in surveyed.secrets if path in files]
        + [path for path in workspace.visible_secrets if path in files],
        unlike_the_workspace=[
            path
            for path in files.keys() & in_workspace.keys()
            if files[path].content != in_workspace[path].content
        ],
    )


def _ignored_on_the_branch(
    entries: dict[str, Entry], head: CopySite, store: ContentStore
) -> set[str]:
    """A file that only an uncommitted rule ignores is left out, since it could get committed."""
    in_workspace = CopyRepositories.by_the_workspaces_rules(head.git, head.workspace, head.index)
    files = (path for path, entry in entries.items() if not entry.is_folder)
    ignored = in_workspace.untracked_and_ignored(files)
    if rules := {path: entries[path] for path in ignored if has_ignore_rules(path)}:
        store.check_out(store.tree_of(rules), head.folder)
    return head.repositories.untracked_and_ignored(ignored)


def commit(copies: Copies, name: str, message: str) -> list[str]:
    """Makes the branch, and gives the files that it changes. It may be repeated after a crash."""
    copy, repository = copies[BRANCH], UserRepository(copies.site.git)
    copy.ready()
    with copy.locked():
        record = copy.record()
        assert record.commits
        with copy.store(record) as store:
            changes = copy.changes(record, store)
        files = {path: change for path, change in changes.items() if change.concerns_a_file}
        start, result = record.commits.start, record.commits.result
        if not result:
            exists = {p: bool(new and not new.is_folder) for p, (_, new) in files.items()}
            result = repository.commit(start, str(copy.root), record.prefix, exists, message)
            copy.write(replace(record, commits=replace(record.commits, result=result)))
    repository.set_branch(name, result, start if record.commits.extends_branch else None)
    with suppress(OSError):
        copy.shelve()
    return list(files)
