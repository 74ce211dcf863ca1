"""`agentd` services that start at once, since they are forked from a process with all imported."""

import itertools
import multiprocessing
import os
import sys

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [
        "pytest",
        "uvloop",
        "agentd_cli.main",
        "agentd_cli.commands.worker",
        "agentd_cli.commands.watcher",
        "agentd_worker.model.anthropic",
        "anthropic.resources.messages",
    ]
)
_numbers = itertools.count()


def _serve(path, env, log, arguments):
    from agentd_cli.main import main

    os.chdir(path)
    os.environ.clear()
    os.environ.update(env)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT), 2)
    sys.argv = ["agentd", *arguments]
    main()


class ForkedService:
    """A real process, which logs to a file in the folder's root."""

    def __init__(self, folder, *arguments):
        self._folder, self._arguments = folder, arguments
        self._start()

    def _start(self):
        folder = self._folder
        self._log = folder.root / f"{self._arguments[0]}-{next(_numbers)}.log"
        given = (folder.path, folder.env, self._log, self._arguments)
        self._process = _context.Process(target=_serve, args=given, daemon=True)
        self._process.start()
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
