"""A pseudo-terminal, for tests of prompts, progress bars and completion."""

from __future__ import annotations

import fcntl
import os
import select
import struct
import termios
from typing import Any

from support import wait_until


class Terminal:
    """Use it in a `with`, and pass **terminal.options to whatever starts the process."""

    def __init__(self) -> None:
        self.ours, self.theirs = os.openpty()
        fcntl.ioctl(self.theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 200, 100, 0, 0))
        self.seen = b""
        self.options: dict[str, Any] = {
            "stdin": self.theirs,
            "stderr": self.theirs,
            "start_new_session": True,
            "preexec_fn": lambda: fcntl.ioctl(2, termios.TIOCSCTTY, 0),
        }

    def __enter__(self) -> Terminal:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.ours)
        os.close(self.theirs)

    def read(self) -> bytes:
        """All that has been shown so far."""
        while select.select([self.ours], [], [], 0)[0]:
            self.seen += os.read(self.ours, 65536)
        return self.seen

    def expect(self, text: bytes) -> None:
        wait_until(lambda: text in self.read(), f"{text!r} on the terminal")

    def type(self, text: bytes) -> None:
        os.write(self.ours, text)

    @property
    def echoes(self) -> bool:
        return bool(termios.tcgetattr(self.theirs)[3] & termios.ECHO)
