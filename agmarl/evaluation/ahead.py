"""Fits baselines in other processes, while this one trains."""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from agmarl.evaluation.fitting import Fit


@contextmanager
def fitting_ahead(fits: Iterable[Fit]) -> Iterator[None]:
    """A `result` in the block waits for its fit, or does it if that has failed or not begun."""
    command = [sys.executable, "-P", "-m", __name__]
    with ExitStack() as helpers:
        for fit in (fit for fit in fits if not fit.file.exists()):
            helper = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL)
            helpers.enter_context(helper)
            helpers.callback(helper.kill)
            assert helper.stdin is not None
            helper.stdin.write(pickle.dumps(sys.path) + pickle.dumps(fit))
            helper.stdin.close()
        yield


if __name__ == "__main__":
    os.nice(10)  # it is needed last
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.path[:] = pickle.load(sys.stdin.buffer)
    pickle.load(sys.stdin.buffer).result()
