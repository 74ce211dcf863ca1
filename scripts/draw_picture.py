"""Makes the README's picture from the terminal of a real run, against the tests' scripted model."""

import io
import tempfile
import threading
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

from support.model import WAIT, Model, Say, by_task, call
from support.processes import REPOSITORY, Folder
from support.terminal import Terminal

COLUMNS, ROWS = 100, 21


def child(name: str, task: str, limit: float) -> dict[str, object]:
    return call("create", name=name, task=task, capabilities={"cost_limit": limit})


def main() -> None:
    parts = [child(name, f"Review {name}/.", 0.6) for name in ("auth", "billing", "search")]
    harden = call("become", prompt="Fix each query, and run the tests.", reason="found raw SQL")
    with Model() as model, tempfile.TemporaryDirectory() as root:
        model.script = by_task(
            migrations=[Say("-", until=threading.Event())],
            Audit=[Say([*parts, WAIT], tokens=900)],
            auth=[Say(harden, tokens=4000), "-", Say(call("bash", command="make test"), delay=1)],
            billing=[
                Say([child("schema", "Read the migrations.", 0.3), WAIT], tokens=2500, delay=1)
            ],
            search=[Say("Nothing to report.", tokens=6000, delay=4)],
        )
        folder = Folder(Path(root), model.url)
        folder.write("Makefile", "test:\n\tsleep 60\n")
        task = folder.task("Audit this repository.", name="audit", capabilities={"cost_limit": 2})
        with Terminal(folder, "run", task, columns=COLUMNS, rows=ROWS) as terminal:
            terminal.expect("✓ search", "bash make test", "● schema")
            frame = terminal.raw.split(b"\x1b[H")[-1].decode().replace("\r", "")
        folder.close()
    console = Console(record=True, width=COLUMNS, file=io.StringIO())
    console.print(Text.from_ansi(frame.rstrip()))
    svg = console.export_svg(title="agentd run audit.md", theme=MONOKAI)
    svg = svg.replace("<text ", '<text xml:space="preserve" ')
    start, stop = svg.index("@font-face"), svg.rindex("}", 0, svg.index("-matrix")) + 1
    (REPOSITORY / "docs/watch.svg").write_text(svg[:start] + svg[stop:])  # it loads no fonts


if __name__ == "__main__":
    main()
