import random
from datetime import date

import pyarrow as pa
import pytest
import sqlalchemy as sa
from web_builders import night, person, score

from oncorisk.warehouse.sql import streaming, tables
from oncorisk.warehouse.sql.loading import load

COLUMNS = {
    "text": (sa.Text, pa.string(), ["", "NULL", "nan", '"', "a,b", "x\r\n\\.\ny", "\\N", "Zoë 患者", " 1 "]),
    "whole": (sa.Integer, pa.int32(), [0, -1, 2**31 - 1]),
    "real": (sa.Double, pa.float64(), [0.0, 0.1 + 0.2, 1 / 3, 5e-324, 1e300, 2.0]),
    "flag": (sa.Boolean, pa.bool_(), [True, False]),
    "day": (sa.Date, pa.date32(), [date(1, 1, 1), date(1950, 2, 28), date(9999, 12, 31)]),
    "packed": (sa.LargeBinary, pa.large_binary(), [b"", b"\0\xff\\x", b"plain"]),
}


@pytest.mark.parametrize("count", [1, 25, 203])
def test_loaded_rows_read_back_as_they_were(warehouse, count):
    dice = random.Random(count)
    rows = [
        {"n": n} | {name: dice.choice([None, *values]) for name, (*_, values) in COLUMNS.items()}
        for n in range(count)
    ]
    schema = pa.schema({"n": pa.int64()} | {name: kind for name, (_, kind, _) in COLUMNS.items()})
    columns = (sa.Column(name, kind) for name, (kind, *_) in COLUMNS.items())
    table = sa.Table("trial", sa.MetaData(), sa.Column("n", sa.Integer), *columns)
    with warehouse.writing() as connection:
        table.create(connection)
        load(connection, table, pa.Table.from_pylist(rows, schema))
        found = connection.execute(table.select().order_by("n")).mappings().all()
    assert [repr(dict(each)) for each in found] == list(map(repr, rows))


def test_exported_scores_are_the_view_s(warehouse):
    ids = [f"p{number:04}" for number in range(620)]
    night(warehouse, "2024-06-01", map(person, ids), scores=[score(id, n / 1000) for n, id in enumerate(ids)])
    with warehouse.reading() as connection:
        viewed = connection.execute(tables.RISK_SCORES_VIEW.order_by("patient_id")).mappings().all()
    assert len(viewed) == len(ids)
    assert streaming.risk_scores(warehouse).read_all().to_pylist() == list(map(dict, viewed))
