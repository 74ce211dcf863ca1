"""`agentd` processes that start at once, since they are forked from one with all imported."""

import itertools
import multiprocessing
import os
import signal
import sys
from contextlib import suppress

from support.processes import Folder

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [
        "pytest",
        "uvloop",
        "agentd_cli.main",
        "agentd_cli.commands.run",
        "agentd_cli.commands.worker",
        "agentd_cli.commands.watcher",
        "agentd_worker.model.anthropic",
        "agentd_worker.build",
        "agentd_embedded.session",
        "agentd.definitions.load",
        "genai_prices.data",
        "aiohttp.web",
    ]
)
_numbers = itertools.count()


def _run_agentd(path, env, output, log, arguments):
    from agentd_cli.main import main

    os.setsid()
    os.chdir(path)
    os.environ.clear()
    os.environ.update(env)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(os.open(output, os.O_WRONLY | os.O_CREAT), 1)
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT), 2)
    sys.argv = ["agentd", *arguments]
    main()


def _fork(folder, output, log, arguments):
    given = (folder.path, folder.env, output, log, arguments)
    process = _context.Process(target=_run_agentd, args=given, daemon=True)
    process.start()
    return process


class ForkingFolder(Folder):
    """The commands that a test only waits for are forked. `start` runs the installed program."""

    def agentd(self, *arguments, code=0):
        number = next(_numbers)
        output, log = self.root / f"{number}.stdout", self.root / f"{number}.stderr"
        process = _fork(self, output, log, tuple(map(os.fspath, arguments)))
        try:
            process.join(120)
        finally:
            if process.exitcode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        self.stderr = log.read_text()
        assert "Traceback" not in self.stderr, self.stderr
        assert process.exitcode == code, self.stderr
        return output.read_text()


class ForkedService:
    """A real process, which logs to a file in the folder's root."""

    def __init__(self, folder, *arguments):
        self._folder, self._arguments = folder, arguments
        self._start()

    def _start(self):
        folder = self._folder
        self._log = folder.root / f"{self._arguments[0]}-{next(_numbers)}.log"
        self._process = _fork(folder, os.devnull, self._log, self._arguments)
        self.pid = self._process.pid

    def supervise(self):
        """One that finds no Redis at its start exits, and is started again. Later, none may exit."""
        if not self._process.is_alive():
            said = self._log.read_text()
            assert said.startswith("Cannot use Redis"), said
            self._start()

    def kill(self):
        self._process.kill()
        self._process.join()
