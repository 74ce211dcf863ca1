"""Records on disk, each of which is replaced whole or not at all."""

import json
import os
from pathlib import Path
from typing import TypeVar

import msgspec

from agentd.errors import AgentdError

Record = TypeVar("Record", bound=msgspec.Struct)


def load_json(file: Path, kind: type[Record]) -> Record | None:
    try:
        return msgspec.convert(json.loads(file.read_bytes()), kind)
    except FileNotFoundError:
        return None
    except ValueError as error:
        raise AgentdError(f"{file} is damaged: {error}") from None


def write_json(file: Path, record: msgspec.Struct) -> None:
    draft = file.with_suffix(".new")
    with draft.open("w") as stream:
        # Unlike msgspec, json writes the names of files that are not UTF-8.
        stream.write(json.dumps(msgspec.to_builtins(record)))
        stream.flush()
        os.fsync(stream)
    draft.replace(file)
