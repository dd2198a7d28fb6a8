"""What a running search shares with the outside: its clock, Ctrl-C and progress."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

Progress = Callable[[str], None]


@dataclass
class Control:
    time_limit: float | None = None
    progress: Progress = lambda line: None
    interrupted: bool = False
    deadline: float = math.inf

    @property
    def stop_reason(self) -> str:
        """Why the search must end now, or an empty string."""
        if self.interrupted:
            return "interrupted"
        return "time limit" if time.monotonic() >= self.deadline else ""

    @contextmanager
    def within(self, part: float) -> Iterator[None]:
        """Give the block only this part of the time that is left."""
        whole, now = self.deadline, time.monotonic()
        self.deadline = now + part * (whole - now)
        try:
            yield
        finally:
            self.deadline = whole

    @contextmanager
    def running(self) -> Iterator[None]:
        """Start the clock. The first Ctrl-C only asks the search to stop; the second one raises as usual."""
        if self.time_limit is not None:
            self.deadline = time.monotonic() + self.time_limit
        previous = signal.getsignal(signal.SIGINT)
        if (
            previous is not signal.default_int_handler
            or threading.current_thread() != threading.main_thread()
        ):
            yield
            return

        def interrupt(*_: object) -> None:
            self.interrupted = True
            signal.signal(signal.SIGINT, previous)

        signal.signal(signal.SIGINT, interrupt)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, previous)
