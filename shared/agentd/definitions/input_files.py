"""The files of `--input-file`: data if their name says so, and otherwise text."""

import json
from pathlib import Path
from typing import Any

from agentd.actors.limits import MAX_GATHERED
from agentd.definitions.parsing.problems import BadLine
from agentd.definitions.parsing.tables import read_table
from agentd.definitions.sources import Sources
from agentd.errors import AgentdError
from agentd.text import parse_json

WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")


def read_input_file(file: Path, sources: Sources) -> Any:
    suffix = file.suffix.lower()
    if suffix in WORKBOOKS:
        raise AgentdError(f'{file}:1: a workbook cannot be read. Save the sheet as "CSV UTF-8".')
    try:
        text = sources.read(file, MAX_GATHERED)
    except ValueError as error:
        raise AgentdError(f"{file}:1: the file {error}") from None
    try:
        return _parse(text, suffix)
    except BadLine as error:
        raise AgentdError(f"{file}:{error.line}: {error.message}") from None


def _parse(text: str, suffix: str) -> Any:
    match suffix:
        case ".csv":
            return read_table(text, ",")
        case ".tsv":
            return read_table(text, "\t")
        case ".json":
            return _json(text)
        case ".jsonl" | ".ndjson":
            lines = enumerate(text.split("\n"), 1)
            return [_json(line, number) for number, line in lines if line.strip()]
    return text.rstrip("\n")


def _json(text: str, line: int | None = None) -> Any:
    """`line` is given for one line of a JSONL file."""
    try:
        return parse_json(text)
    except json.JSONDecodeError as error:
        message = f"not valid JSON at column {error.colno}: {error.msg}."
        if line:
            message += " Each line has to be one whole value."
        elif error.msg == "Extra data":
            message += " For one value on each line, end the file's name in .jsonl."
        raise BadLine(message, line or error.lineno) from None
    except (ValueError, RecursionError):
        raise BadLine(
            "this JSON is nested too deep, or has too large a number.", line or 1
        ) from None
