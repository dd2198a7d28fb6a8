"""Numba compilation with a disk cache that is never stale."""

import contextlib
import functools
import hashlib
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable

from agmarl.files import cache_dir
from agmarl.linking import LinkOnly

F = TypeVar("F", bound=Callable[..., Any])

# Numba compiles a function again for each type of integer that it is given, and for each constant.
as_int = cast(Callable[[Any], int], np.int64)
as_bool = cast(Callable[[Any], bool], np.bool_)

CORES: int = numba.config.NUMBA_NUM_THREADS  # those that this process may use

_PACKAGE = Path(__file__).parent
_INNER = {"error_model": "numpy", "_nrt": False, "pipeline_class": LinkOnly}
_IMPORT = re.compile(r"^from agmarl\.([\w.]+) import", re.MULTILINE)


@functools.cache
def source_fingerprint(source: Path) -> str:
    """A hash of a source file and of every agmarl module that it imports names from, at any depth."""
    text = source.read_text(encoding="utf-8")
    imported = (_PACKAGE / f"{name.replace('.', '/')}.py" for name in _IMPORT.findall(text))
    parts = [text, *(source_fingerprint(path) for path in imported if path.is_file())]
    return hashlib.sha256("".join(parts).encode()).hexdigest()[:16]


@contextlib.contextmanager
def _options(function: Callable[..., Any]) -> Iterator[dict[str, Any]]:
    # Numba checks only the function's own file, and would keep old code for callees in other files.
    folder = cache_dir() / "numba" / source_fingerprint(Path(function.__code__.co_filename))
    with contextlib.suppress(OSError):  # A read-only home only costs the compile time.
        folder.mkdir(parents=True, exist_ok=True)
    previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        yield {"cache": os.access(folder, os.W_OK), "error_model": "numpy"}
    finally:
        numba.config.CACHE_DIR = previous


def _compile(function: F, **more: Any) -> F:
    with _options(function) as options:
        return cast(F, numba.njit(nogil=True, **options, **more)(function))


def callback(function: Callable[..., Any], signature: Any) -> Any:
    """Compile a C function, now. It may allocate arrays, and cannot raise."""
    with _options(function) as options:
        return numba.cfunc(signature, **options)(function)


def compiled(function: F) -> F:
    """Compile a function that may allocate arrays."""
    return _compile(function, _nrt=True)


def kernel(function: F) -> F:
    """Compile a function that neither allocates nor returns arrays.

    It skips reference counting, which otherwise costs more than the work when tuples of arrays are passed on.
    """
    return _compile(function, _nrt=False)


def inner(function: F) -> F:
    """A kernel that only other kernels call. It gets no machine code of its own, so it compiles quickly."""
    return cast(F, register_jitable(**_INNER, forceinline=False)(function))


def inlined(function: F) -> F:
    """An `inner` function that is short, and called for every node."""
    return cast(F, register_jitable(**_INNER, forceinline=True)(function))
