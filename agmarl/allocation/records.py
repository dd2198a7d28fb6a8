"""Data frames and plain records as a snapshot. They pass through the table reader, so its rules hold."""

import csv
import io
import math
from collections.abc import Iterable, Mapping
from typing import Any

from agmarl.cluster.objects import Snapshot
from agmarl.errors import InputError
from agmarl.inputs.cluster_tables import ClusterTable, is_known_column
from agmarl.inputs.notes import Notes
from agmarl.inputs.tables import NoHeaderError, Table, column_key
from agmarl.inputs.text import Text


def _records(table: Any, kind: str) -> list[Mapping[str, Any]]:
    if hasattr(table, "to_dicts"):  # Polars
        return table.to_dicts()
    if hasattr(table, "to_pylist"):  # Arrow
        return table.to_pylist()
    if hasattr(table, "reset_index"):  # pandas
        table = table.reset_index(drop=table.index.name in (None, *table.columns))
        return table.astype(object).where(table.notna(), None).to_dict("records")
    records = list(table) if isinstance(table, Iterable) else [table]
    if not all(isinstance(record, Mapping) for record in records):
        raise InputError(
            f"{kind}s: give a data frame, or a list like [{{'{kind}': 'a', 'cpu': 2, 'ram': 4}}]; "
            "for files, use allocate_files"
        )
    return records


def _cell(value: Any) -> Any:
    return None if isinstance(value, float) and math.isnan(value) else value


def _read(table: Any, kind: str, notes: list[str]) -> list[Any]:
    """`kind` is "node" or "pod"."""
    if not (records := _records(table, kind)):
        return []
    columns = list(dict.fromkeys(column for record in records for column in record))
    keys = [column_key(str(column)) for column in columns]
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    # The argument says which table this is, so a column called `name` is not ambiguous.
    header = [kind if k == "name" and kind not in keys else c for c, k in zip(columns, keys, strict=True)]
    # After an empty first cell, no row is taken for a comment or for totals.
    writer.writerow(["", *header])
    writer.writerows(["", *(_cell(record.get(column)) for column in columns)] for record in records)
    mend = f"{kind}s: give it the columns {kind}, cpu and ram; are nodes and pods in this order?"
    try:
        parsed = Table(Text(f"{kind}s", bytearray(text.getvalue().encode())), is_known_column)
    except NoHeaderError:
        raise InputError(mend) from None
    rows = ClusterTable(parsed)
    if rows.kind != f"{kind}s":
        raise InputError(mend)
    found = list(rows.nodes() if kind == "node" else rows.pods())
    notes += parsed.notes
    return found


def snapshot_of_tables(nodes: Any, pods: Any) -> Snapshot:
    """Errors count rows as a file would: the column names are row 1."""
    notes: list[str] = []
    snapshot = Snapshot(nodes=_read(nodes, "node", notes), pods=_read(pods, "pod", notes), notes=notes)
    assumed = Notes()
    assumed.add_about(snapshot.nodes, snapshot.pods)
    notes += assumed.lines()
    return snapshot
