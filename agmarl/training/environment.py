"""Passing changes to this process's environment, for libraries that take their settings from nowhere else."""

import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

_STDERR = 2


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


@contextmanager
def stderr_without(unwanted: bytes) -> Iterator[None]:
    """Hold standard error back, native code's too, and then pass on the lines that lack `unwanted`."""
    sys.stderr.flush()
    with tempfile.TemporaryFile() as held, os.fdopen(os.dup(_STDERR), "wb") as real:
        os.dup2(held.fileno(), _STDERR)
        try:
            yield
        finally:
            sys.stderr.flush()
            os.dup2(real.fileno(), _STDERR)
            held.seek(0)
            real.writelines(line for line in held if unwanted not in line)
