"""The words for a merge that cannot land."""

from collections.abc import Collection

from agentd.changes.copies.record import Objection
from agentd.changes.copies.three_way import Combination
from agentd.text import one_line, shorten, well_formed

_MOST_NAMED = 30
_LONGEST_OUTPUT = 12_000  # characters
_MARKED = "These files have conflict markers. Keep what both sides meant, and remove the markers:"
_UNRESOLVED = "These files still have markers from the last time. Remove all three kinds:"
_KEPT = (
    "These could not be given markers, since one side removed them or they are not text. You still"
    " have your version, and it replaces the other if you answer again:"
)
_CLASHES = (
    "These were renamed or deleted in two different ways. You now have every new path, so remove"
    " what should not stay:"
)
_PROTECTED = "These are hidden or read-only there now, so your changes to them have been dropped:"
_IN_THE_WAY = "These are in the way there, and cannot be replaced. Put your files elsewhere:"


def conflict(
    combined: Combination, unresolved: list[str], protected: list[str], conflicts: list[str]
) -> Objection:
    others = set(conflicts).difference(combined.marked, combined.kept, combined.renamed, protected)
    lines = [*_conflicts_in(combined), *_listed(_UNRESOLVED, unresolved)]
    lines += [*_listed(_PROTECTED, protected), *_listed(_IN_THE_WAY, others)]
    paths = sorted({*conflicts, *unresolved, *combined.clashes})[:_MOST_NAMED]
    summary = well_formed(f"conflict in {', '.join(paths)}")
    return Objection("conflict", summary, "\n".join(lines))


def verify(combined: Combination, failure: str, output: str) -> Objection:
    said = f"{failure}\n{shorten(output, _LONGEST_OUTPUT)}".strip()
    return Objection("verify", said, "\n".join([said, *_conflicts_in(combined)]))


def _conflicts_in(combined: Combination) -> list[str]:
    marked = [
        f"{path}, at line {', '.join(map(str, combined.lines[path][:_MOST_NAMED]))}"
        for path in combined.marked
    ]
    clashes = [
        f"{path}: {_what_became_of_it(ours)} by you, and {_what_became_of_it(theirs)} meanwhile"
        for path, (ours, theirs) in combined.clashes.items()
    ]
    return [*_listed(_MARKED, marked), *_listed(_KEPT, combined.kept), *_listed(_CLASHES, clashes)]


def _what_became_of_it(new_path: str | None) -> str:
    return f"renamed to {new_path}" if new_path else "deleted"


def _listed(heading: str, items: Collection[str]) -> list[str]:
    lines = [f"- {one_line(well_formed(item))}" for item in sorted(items)[:_MOST_NAMED]]
    if len(items) > _MOST_NAMED:
        lines.append(f"- and {len(items) - _MOST_NAMED} more")
    return [heading, *lines] if lines else []
