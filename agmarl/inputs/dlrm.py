"""Alibaba's DLRM trace of 2025: instances of recommendation services over 31 days."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from agmarl.cluster.objects import GIB, MILLI
from agmarl.inputs.tables import Row, read_table

_COLUMNS = (
    "app_name",
    "role",
    "cpu_request",
    "memory_request",
    "gpu_request",
    "max_instance_per_node",
    "creation_time",
    "deletion_time",
)
_LARGEST = 1e9


class DlrmTrace(NamedTuple):
    """One entry for each instance."""

    application: np.ndarray  # an application's instances with and without a GPU count as two
    requests: np.ndarray  # [P, 3]: millicores, bytes, thousandths of a GPU
    per_node: np.ndarray  # the most replicas on one node; 0 for any number
    created: np.ndarray  # seconds; 0 if it was there at the start
    deleted: np.ndarray  # infinite if it was there at the end


def _amount(row: Row, column: int, empty: float | None = None, least: float = 0) -> float:
    value = row.number(column)
    if value is None:
        if empty is None:
            raise row.error(column, "the cell is empty; write a number")
        return empty
    if not least <= value <= _LARGEST:
        raise row.error(column, f"{value:g} is out of range; write a number from {least:g} to {_LARGEST:g}")
    return value


def _name(row: Row, column: int) -> str:
    if not row.text(column):
        raise row.error(column, "the cell is empty; name the application")
    return row.text(column)


def read_dlrm(path: str | Path) -> DlrmTrace:
    table = read_table(path, _COLUMNS)
    name, role, cpu, memory, gpu, limit, created, deleted = (table.require(each) for each in _COLUMNS)
    applications: dict[tuple[str, str], int] = {}
    rows = [
        (
            applications.setdefault((_name(row, name), row.text(role)), len(applications)),
            _amount(row, cpu) * MILLI,
            _amount(row, memory) * GIB,
            _amount(row, gpu) * MILLI,
            max(_amount(row, limit, empty=0, least=-1), 0),
            start := _amount(row, created, empty=0),
            _amount(row, deleted, empty=np.inf, least=start),
        )
        for row in table.rows()
    ]
    values = np.array(rows, float).reshape(-1, 7)
    values = values[values[:, 6] > values[:, 5]]  # the trace has a few that were deleted as they were created
    if not len(values):
        raise table.error("has no instance that ever ran")
    whole = values[:, :5].round().astype(np.int64)
    return DlrmTrace(whole[:, 0], whole[:, 1:4], whole[:, 4], values[:, 5], values[:, 6])
