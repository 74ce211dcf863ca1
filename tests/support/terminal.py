"""agentd in a real pseudo-terminal, with an emulator to read its screen."""

import fcntl
import os
import select
import signal
import struct
import termios
from contextlib import contextmanager, suppress

import pyte

from support.processes import eventually


class _Screen(pyte.Screen):
    def reset_mode(self, *modes, **options):
        if 1049 in modes:  # back from the alternate screen, which pyte does not have
            self.erase_in_display(2)
            self.cursor_position()
        super().reset_mode(*modes, **options)


class Terminal:
    def __init__(self, folder, *arguments, columns=80, rows=24, **variables):
        self._ours, theirs = os.openpty()
        self.screen, self.raw = _Screen(columns, rows), b""
        self._stream = pyte.ByteStream(self.screen)
        self._set_size(columns, rows)
        env = {k: v for k, v in folder.env.items() if k not in ("COLUMNS", "LINES", "NO_COLOR")}
        env |= {"TERM": "xterm-256color", **variables}
        self.process = folder.start(*arguments, stdin=theirs, stdout=theirs, stderr=theirs, env=env)
        os.close(theirs)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self._ours)

    def _set_size(self, columns, rows):
        fcntl.ioctl(self._ours, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def resize(self, columns, rows):
        self._set_size(columns, rows)
        self.screen.resize(rows, columns)
        self.process.send_signal(signal.SIGWINCH)

    @property
    def text(self):
        with suppress(OSError):
            while select.select([self._ours], [], [], 0.02)[0] and (
                data := os.read(self._ours, 65536)
            ):
                self.raw += data
                self._stream.feed(data)
        return "\n".join(line.rstrip() for line in self.screen.display)

    def expect(self, *words):
        def showing():
            text = self.text
            return all(word in text for word in words) and text

        return eventually(showing)

    def type(self, keys):
        os.write(self._ours, keys.encode())

    @contextmanager
    def stopped(self):
        """Takes no output."""
        self.type("\x13")  # Ctrl-S
        yield
        self.type("\x11")  # Ctrl-Q

    def wait(self):
        eventually(lambda: self.text is not None and self.process.poll() is not None)
        return self.process.returncode
