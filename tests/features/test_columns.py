import zlib

import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from oncorisk.features.columns import distinct, encoded, first_of_each, group_numbers, split_by

SCHEMA = pa.schema([("id", pa.string()), ("word", pa.string()), ("number", pa.float64())])
ROWS = st.lists(
    st.fixed_dictionaries(
        {
            "id": st.sampled_from(["a", "b", "é", ""]),
            "word": st.sampled_from([None, "x", "y", "z"]),
            "number": st.sampled_from([None, 1.0, 2.5]),
        }
    ),
    max_size=12,
)


@st.composite
def tables(draw):
    """In several pieces, each with a dictionary of its own that may hold a value that no row has."""
    names = draw(st.sampled_from([(), ("id", "word")]))
    pieces = draw(st.lists(ROWS, min_size=1, max_size=3))
    return pa.concat_tables(encoded(pa.Table.from_pylist(rows, SCHEMA), names).slice(1) for rows in pieces)


@settings(max_examples=60)
@given(tables())
def test_the_distinct_rows_give_the_table_back(table):
    index, rows = distinct(table)
    assert rows.schema == SCHEMA
    assert rows.take(index).to_pylist() == table.to_pylist()
    assert len(rows) == len({tuple(row.values()) for row in table.to_pylist()})


def test_rows_are_told_apart_when_their_columns_have_more_combinations_than_an_integer_holds():
    # Sixteen columns of sixteen values would shift the first column out of 64 bits.
    rest = np.tile(np.arange(16), 2)
    table = pa.table({"first": np.repeat([0, 1], 16)} | {str(number): rest for number in range(16)})
    assert len(set(group_numbers(table))) == 32


@settings(max_examples=60)
@given(tables())
def test_the_first_of_each_has_the_least_number_and_then_the_earliest_place(table):
    best = {}
    for place, row in enumerate(table.to_pylist()):
        key, rank = (row["id"], row["word"]), (row["number"] or np.inf, place)
        best[key] = min(best.get(key, rank), rank)
    first = first_of_each(table.select(["id", "word"]), by=table.select(["number"]))
    assert np.flatnonzero(first).tolist() == sorted(place for _, place in best.values())


@settings(max_examples=60)
@given(tables())
def test_rows_are_dealt_in_order_by_the_crc_that_stored_shards_were_dealt_by(table):
    expected = {}
    for row in table.to_pylist():
        expected.setdefault(zlib.crc32(row["id"].encode()) % 3, []).append(row)
    assert {number: piece.to_pylist() for number, piece in split_by(table, "id", 3)} == expected


def test_a_piece_does_not_carry_the_other_pieces_values():
    table = encoded(pa.table({"id": [f"patient-{number}" for number in range(1000)]}), ["id"])
    assert sum(piece.nbytes for _, piece in split_by(table, "id", 50)) < 2 * table.nbytes
