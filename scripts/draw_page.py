"""Makes the README's picture of the page from a real run, against the tests' scripted model."""

import tempfile
import threading
from pathlib import Path

from support.browser import chromium, start_ui
from support.model import WAIT, Model, Say, bash, by_task, call
from support.processes import REPOSITORY, Folder

QUERIES = (
    "def find_user(db, name):\n    return db.one(f\"select * from users where name = '{name}'\")\n"
)
FIX = {
    "path": "auth/queries.py",
    "old": "    return db.one(f\"select * from users where name = '{name}'\")",
    "new": '    return db.one("select * from users where name = ?", [name])',
}


def child(name, task):
    return call("create", name=name, task=task)


def start_audit(folder, model):
    """A run that soon has an actor in each state, and stays so."""
    parts = [child(name, f"Review {name}/.") for name in ("auth", "billing", "search", "export")]
    read = call("read", path="auth/queries.py")
    model.script = by_task(
        Audit=[Say([*parts, WAIT], tokens=900, delay=1)],
        migrations=[Say(call("glob", pattern="*.sql"), delay=2), Say("-", until=threading.Event())],
        auth=[
            Say(read, tokens=300, delay=1),
            Say(
                ["The name goes into the SQL unquoted.", call("edit", **FIX)], tokens=4000, delay=2
            ),
            Say(bash("make test"), tokens=200, delay=1),
        ],
        billing=[Say([child("schema", "Read the migrations."), WAIT], tokens=2500, delay=3)],
        search=[Say(bash("sleep 2"), delay=2), Say("Nothing to report.", tokens=6000, delay=3)],
        export=[Say(call("write", path="export/limits.py", content="MAX_ROWS = 50_000"), delay=5)],
    )
    folder.write("auth/queries.py", QUERIES)
    folder.write(
        "Makefile",
        "test:\n\t@echo 'collected 212 items'; echo 'test_auth.py ..... [38%]'; sleep 90\n",
    )
    keys = {"name": "audit", "approve": ["write"], "capabilities": {"cost_limit": 5}}
    folder.start("run", folder.task("Audit this repository.", **keys), "--quiet")


def main():
    with Model() as model, tempfile.TemporaryDirectory() as root, chromium() as browser:
        folder = Folder(Path(root), model.url)
        page = browser.new_page(viewport={"width": 1440, "height": 820})
        page.goto(start_ui(folder)[0])
        start_audit(folder, model)
        page.locator(".row").click()
        page.locator(".row", has_text="auth").click()
        page.get_by_text("Nothing to report.").wait_for()
        page.wait_for_timeout(2500)
        page.screenshot(path=REPOSITORY / "docs/page.png")
        folder.close()


if __name__ == "__main__":
    main()
