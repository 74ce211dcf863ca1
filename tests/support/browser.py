"""`agentd ui`, and a real browser to look at it with."""

import re
import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from support.processes import eventually

CHROMIUM = shutil.which("chromium")
expect.set_options(timeout=40_000)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


def start_ui(folder, port=0):
    """Gives the page's address and the server's process."""
    process, log = folder.service("ui", "--port", str(port)), folder.log
    return eventually(lambda: re.search(r"(http://\S+)\n", log.read_text()))[1], process
