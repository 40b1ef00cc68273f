"""The reader's columns as pyarrow tables, without a copy of their values."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from .._read import Run, Selection, Table, TableStream

_TYPES: dict[str, Any] = {
    "int64": pa.int64(),
    "float64": pa.float64(),
    "bool": pa.bool_(),
    "string": pa.string(),
    "large_string": pa.large_string(),
}


def _buffer(table: Table, place: bytes | tuple[int, int]) -> Any:
    if isinstance(place, bytes):
        return pa.py_buffer(place)
    address, length = place
    return pa.foreign_buffer(address, length, table) if length else pa.py_buffer(b"")


def to_arrow(table: Table) -> pa.Table:
    names = []
    arrays = []
    for name, kind, size, places in table.columns():
        buffers = [_buffer(table, place) for place in places]
        names.append(name)
        arrays.append(pa.Array.from_buffers(_TYPES[kind], size, buffers))
    return pa.Table.from_arrays(arrays, names=names)


def stream(
    reader: Run,
    selection: Selection,
    name: str,
    warnings: list[str],
    progress: Callable[[float], None],
) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    """A table in batches, so that it need not fit in memory."""
    return batches_of(TableStream(reader, selection, name), warnings, progress)


def batches_of(
    source: TableStream, warnings: list[str], progress: Callable[[float], None]
) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    empty = source.empty()

    def batches() -> Iterator[pa.RecordBatch]:
        warnings.extend(empty.warnings())
        while (table := source.next_batch()) is not None:
            yield from to_arrow(table).to_batches()
            del table  # before the next is made
            progress(source.progress())

    return to_arrow(empty).schema, batches()
