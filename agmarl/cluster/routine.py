"""A policy's choice as machine code, which the simulator calls without going back to Python.

Handing a view to compiled code takes longer than most decisions, and a fit makes millions of them. A routine
is called by its address, so the simulator is compiled once for all of them.
"""

import functools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from agmarl.cluster.reference import Reference
from agmarl.cluster.view import empty_view
from agmarl.compiled import callback

NO_ROUTINE = 0
_COMPILING = threading.Lock()  # a second copy would free the first, whose address is in use


class Routine(NamedTuple):
    address: int
    parameters: np.ndarray  # [1 or B, bytes]


@functools.cache
def _compiled(choose: Callable[..., int]) -> Any:
    view = Reference(numba.typeof(empty_view(1, 1)))
    return callback(choose, types.int64(view, types.int64, types.voidptr))


def routine(choose: Callable[..., int], parameters: np.ndarray) -> Routine:
    """`choose(view, b, address)` gives a feasible node for a pod without a hint.

    The address is that of the cluster's row of `parameters` [1 or B, ...].
    """
    rows = np.ascontiguousarray(parameters).view(np.uint8).reshape(len(parameters), -1)
    with _COMPILING:
        return Routine(_compiled(choose).address, rows)


@intrinsic
def call_routine(typing_context: Any, address: Any, view: Any, b: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        given = [*arguments[1:3], context.make_array(row)(context, builder, arguments[3]).data]
        kind = ir.FunctionType(ir.IntType(64), [each.type for each in given])
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), given)

    return types.int64(types.int64, view, types.int64, row), generate
