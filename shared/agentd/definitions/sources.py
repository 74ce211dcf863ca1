"""Reading the files that a run is made from, and telling later whether they have changed."""

from collections.abc import Iterator
from pathlib import Path

from agentd.actors.blueprint import Setup
from agentd.actors.limits import MAX_BYTES, MAX_GATHERED
from agentd.text import digest, well_formed


def read_text(file: Path | int, most_bytes: int = MAX_BYTES) -> str:
    """The text of a file or a descriptor. Raises a ValueError that says what is wrong with it."""
    try:
        with open(file, encoding="utf-8-sig", closefd=isinstance(file, Path)) as stream:
            text = stream.read(most_bytes + 1)
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise ValueError("is not UTF-8 text. Save it as UTF-8, not as UTF-16 or a code page.")
    if len(text.encode()) > most_bytes:
        raise ValueError(f"is larger than the limit of {most_bytes // 2**20} MB.")
    return text


class Sources:
    """Remembers the digest of each file that is read through it."""

    def __init__(self) -> None:
        self.digests: dict[str, str] = {}

    def read(self, file: Path, most_bytes: int = MAX_BYTES) -> str:
        text = read_text(file, most_bytes)
        if file.is_file():  # a pipe cannot be read again
            self.digests[well_formed(str(file.resolve()))] = digest(text.encode())
        return text


def changed_sources(setup: Setup) -> Iterator[str]:
    """A notice for each file that differs from the one stored with the run."""
    for name, stored in setup.sources:
        file = Path(name)
        try:
            is_same = file.is_file() and digest(read_text(file, MAX_GATHERED).encode()) == stored
        except (ValueError, OSError):
            is_same = False
        if not is_same:
            yield (
                f"{name} differs from the file stored with the run, which is the one that is used."
                " To use the file as it is now, start a new run."
            )
