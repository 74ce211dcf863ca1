"""What a step's `save` writes."""

import csv
import io
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from agentd.actors.blueprint import Step
from agentd.text import as_text
from agentd.workflows.expressions import expressions_in
from agentd.workflows.stage import Stage

_JSON_LINES = (".jsonl", ".ndjson")
_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_COLUMNS = ("item", "status", "result", "reason")
_FORMULA = re.compile(r"\t|\s*[=+\-@]")
_NUMBER = re.compile(r"-\d+(\.\d+)?")


@dataclass(frozen=True)
class Save:
    """A file that the workflow has to write before it goes on."""

    stage: Stage
    is_too_large: bool = False  # to pass the results on, so the workflow fails once it is written

    def too_large(self, file: str) -> str:
        advice = "Let later steps read that file" if self.stage.path else "Give the step `save`"
        return (
            f'step "{self.stage.step.name}" failed: its results together are larger than the limit'
            f" of 32 MB. They are in {file}. {advice}."
        )


def has_rows_to_save(stage: Stage) -> bool:
    return bool(stage.size and stage.path and _has_rows(stage.path))


def _has_rows(path: str) -> bool:
    """Whether a file of that name says of each item how it has ended."""
    return _suffix(path) in (*_JSON_LINES, *_SEPARATORS)


def takes_results(later: Step, name: str) -> bool:
    """Whether a later step names that step's result, or is given it as context."""
    texts = [later.prompt, later.values, later.env, later.for_each, later.condition, later.until]
    references = (r for found in expressions_in([*texts, later.save]) for r in found.references)
    is_named = any(r in (("steps", name), ("steps", name, "result", *r[3:])) for r in references)
    return is_named or (name in later.needs and later.child.kind != "shell")


def content_of(stage: Stage, path: str) -> str:
    if stage.step.for_each is not None:
        return _encode(stage.rows() if _has_rows(path) else stage.results(), path, _COLUMNS)
    result = stage.endings[0].result
    if isinstance(result, str) and stage.step.child.settings.output_schema is None:
        return result if result.endswith("\n") or not result else f"{result}\n"
    return _encode(result, path)


def _suffix(path: str) -> str:
    return PurePosixPath(path).suffix.lower()


def _encode(value: Any, path: str, columns: Iterable[str] = ()) -> str:
    values = value if isinstance(value, list) else [value]
    if _suffix(path) in _JSON_LINES:
        return "".join(f"{json.dumps(row, ensure_ascii=False)}\n" for row in values)
    if separator := _SEPARATORS.get(_suffix(path)):
        rows = [row if isinstance(row, dict) else {"result": row} for row in values]
        return _table(rows, [*(columns or {key: None for row in rows for key in row})], separator)
    return json.dumps(value, ensure_ascii=False, indent=2) + "\n"


def _table(rows: list[dict[str, Any]], columns: list[str], separator: str) -> str:
    table = io.StringIO()
    table.write("\ufeff")  # without it, Excel does not take the file for UTF-8
    writer = csv.writer(table, delimiter=separator, lineterminator="\n")
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    return table.getvalue()


def _cell(value: Any) -> str:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    text = "" if value is None else re.sub("\r\n?", "\n", as_text(value))
    is_formula = isinstance(value, str) and _FORMULA.match(text) and not _NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text
