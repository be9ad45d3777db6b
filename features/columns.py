"""Whole-column steps that resolving records needs again and again.

A column of strings may be plain or dictionary-encoded. Encoded, it is copied and compared as integers.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Column: TypeAlias = pa.ChunkedArray | pa.Array
# Up to this many possible keys for each row, a table of them all is quicker than sorting.
_TABLE_PER_ROW = 4


def joined(*columns: Column) -> pa.ChunkedArray:
    """One string key from several columns; null where any is null."""
    return pc.binary_join_element_wise(*map(plain, columns), "\x1f")


def patient_key(table: pa.Table) -> pa.ChunkedArray:
    return joined(table["source"], table["patient_id"])


def plain(column: Column) -> Column:
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def encoded(table: pa.Table, names: Iterable[str]) -> pa.Table:
    """The table in one piece, with these columns dictionary-encoded."""
    return with_columns(table, **{name: pc.dictionary_encode(table[name]) for name in names}).combine_chunks()


def numbered(column: Column) -> tuple[np.ndarray, pa.Array]:
    """Each row's index into some distinct values, null among them, and those values.

    An encoded column brings its own, which may include some that no row has.
    """
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    whole = pc.dictionary_encode(column)
    index, values = whole.indices, whole.dictionary
    if index.null_count:
        index, values = index.fill_null(len(values)), pa.concat_arrays([values, pa.nulls(1, values.type)])
    return index.to_numpy(), values


def by_value(function: Callable[[pa.Array], Column], column: Column) -> Column:
    """`function` of a repetitive column, worked out once for each distinct value."""
    index, values = numbered(column)
    return function(values).take(index)


def filled(column: Column, default: str) -> Column:
    return by_value(lambda values: values.fill_null(default).dictionary_encode(), column)


def equals(column: Column, value: str) -> np.ndarray:
    index, values = numbered(column)
    return np.asarray(pc.equal(values, value).fill_null(False))[index]


def ranks(column: Column) -> np.ndarray:
    """Integers that sort as the values do, with null first."""
    index, values = numbered(column)
    return pc.rank(values, [("", "ascending", "at_start")]).to_numpy().astype(np.int64)[index]


def group_numbers(table: pa.Table) -> np.ndarray:
    """The same number, counting from 0, for rows that are equal."""
    key, bound = np.zeros(len(table), np.int64), 1
    for index, values in map(numbered, table.columns):
        if bound * len(values) > np.iinfo(np.int64).max:
            key, bound = _renumbered(key, bound), len(key)
        if len(values) > 1:
            key, bound = key * len(values) + index, bound * len(values)
    return _renumbered(key, bound)


def _renumbered(key: np.ndarray, bound: int) -> np.ndarray:
    if bound > _TABLE_PER_ROW * len(key):
        return np.unique(key, return_inverse=True)[1]
    used = np.zeros(bound, dtype=bool)
    used[key] = True
    return np.cumsum(used)[key] - 1


def distinct(table: pa.Table) -> tuple[np.ndarray, pa.Table]:
    """Which of the distinct rows each row is, and those rows in plain columns."""
    group = group_numbers(table)
    example = np.zeros(group.max(initial=-1) + 1, np.int64)
    example[group] = np.arange(len(group))
    return group, pa.table(list(map(plain, table.take(example).columns)), table.column_names)


def looked_up(keys: pa.ChunkedArray, table: pa.Table, column: str) -> pa.ChunkedArray:
    """For each key, `column` of the first row of `table` with that `name`."""
    return table[column].take(pc.index_in(keys, value_set=table["name"], skip_nulls=True))


def with_columns(table: pa.Table, **columns: pa.ChunkedArray | pa.Array) -> pa.Table:
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | columns)


def conformed(table: pa.Table, schema: pa.Schema, **constants: object) -> pa.Table:
    """The table in this schema. A column that is named in `constants`, or that it lacks, is filled."""
    columns = [
        table[field.name]
        if field.name in table.column_names and field.name not in constants
        else pa.repeat(pa.scalar(constants.get(field.name), field.type), len(table))
        for field in schema
    ]
    return pa.table(columns, schema=schema)


def from_rows(rows: Sequence[Sequence[object]], schema: pa.Schema) -> pa.Table:
    return pa.table(list(map(list, zip(*rows, strict=True))), schema=schema) if rows else schema.empty_table()


def run_starts(*sorted_keys: np.ndarray) -> np.ndarray:
    """True at each row whose keys differ from the row before."""
    starts = np.zeros(len(sorted_keys[0]), dtype=bool)
    starts[:1] = True
    for key in sorted_keys:
        starts[1:] |= key[1:] != key[:-1]
    return starts


def first_of_each(keys: pa.Table, *, by: pa.Table) -> np.ndarray:
    """True at the row that sorts first on `by`, of those that agree on `keys`."""
    group = group_numbers(keys)
    first = np.bincount(group)[group] == 1
    rivals = np.flatnonzero(~first)
    sortable = by.take(rivals).add_column(0, "_group", pa.array(group[rivals]))
    order = rivals[
        pc.sort_indices(sortable, [(name, "ascending") for name in sortable.column_names]).to_numpy()
    ]
    first[order[run_starts(group[order])]] = True
    return first


def split_by(table: pa.Table, column: str, shards: int) -> Iterator[tuple[int, pa.Table]]:
    """Deal rows into shards by a hash of a string column that is the same in every process."""
    if shards == 1:
        yield 0, table
        return
    whole = table.combine_chunks()
    is_encoded = pa.types.is_dictionary(whole[column].type)
    hashes = by_value(_hashes, whole[column]) if is_encoded else _hashes(whole[column])
    yield from split(whole, hashes.to_numpy() % shards)


def _hashes(strings: Column) -> pa.Array:
    each = strings.cast(pa.binary()).to_numpy(zero_copy_only=False)
    return pa.array(np.fromiter(map(zlib.crc32, each), np.int64, len(each)))


def split(table: pa.Table, shard: np.ndarray) -> Iterator[tuple[int, pa.Table]]:
    """Each shard that has rows, and those rows."""
    # On narrow integers, numpy's stable sort takes linear time.
    order = np.argsort(shard.astype(np.min_scalar_type(shard.max(initial=0))), kind="stable")
    whole = table.combine_chunks()
    for number, rows in enumerate(np.split(order, np.cumsum(np.bincount(shard))[:-1])):
        if len(rows):
            yield number, pa.table(list(map(_compacted, whole.take(rows).columns)), schema=table.schema)


def _compacted(column: pa.ChunkedArray) -> Column:
    """Otherwise each piece of an encoded column would carry the whole dictionary."""
    if not pa.types.is_dictionary(column.type) or column.chunk(0).dictionary.nbytes < len(column):
        return column
    used = pc.dictionary_encode(column.chunk(0).indices)
    return pa.DictionaryArray.from_arrays(used.indices, column.chunk(0).dictionary.take(used.dictionary))
