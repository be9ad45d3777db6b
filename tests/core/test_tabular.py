import csv
import gzip
import io

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oncorisk.core.errors import InputError
from oncorisk.core.tabular import flags, formats, numbers, open_sheets, open_table

CLEAN = "patient_id,size_mm,er\na,12.5,1\nb,,0\nc,1234,1\n"


def saved(folder, content, name="table.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def assert_clean(path):
    table = open_table(path)
    rows = table.read()
    assert len(table.columns) == 3
    assert rows.cells[table.column("patient_id")].to_pylist() == ["a", "b", "c"]
    np.testing.assert_array_equal(rows.numbers(table.column("size_mm")), [12.5, np.nan, 1234])
    np.testing.assert_array_equal(flags(rows.cells[table.column("er")]).values, [1, 0, 1])
    return rows


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t").rstrip(),
        CLEAN.replace(",", ", ").replace(" 12.5", ' "12.5"'),
        CLEAN.replace("\n", ",\n") + ",,,\n  \n\n",
        CLEAN.replace("size_mm", '"Size\nmm"'),
        "sep=|\n" + CLEAN.replace(",", "|"),
        "Cohort report,,\n\n# Exported: today\nWho,Tumour,\n" + CLEAN.replace("\nb", "\n\nb"),
        "Patient ID ;SIZE MM;Er\na;12,5;Yes\nb;n/a;no\n c ;1.234;TRUE\n",
        'patient_id,size_mm,er\na,1.25E+01,1.0,\nb,#N/A,negative,\nc,"1,234",Y,\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content):
    assert_clean(saved(tmp_path, content))


def test_gzip_and_parquet(tmp_path):
    assert_clean(saved(tmp_path, gzip.compress(CLEAN.encode()), "table.CSV.GZ"))
    columns = {"patient_id": list("abc"), "size_mm": [12.5, None, 1234], "er": [True, False, True]}
    pq.write_table(pa.table(columns), tmp_path / "table.parquet")
    assert_clean(tmp_path / "table.parquet")


def test_a_workbook_with_notes_before_an_offset_table(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet()
    for row in [[], ["patient_id", "size_mm", "er"], ["a", "12,5", True], ["b", None, 0], ["c", 1234, 1]]:
        sheet.append([None, *row])
    book.save(tmp_path / "table.xlsx")
    assert assert_clean(tmp_path / "table.xlsx").lines.tolist() == [3, 4, 5]
    assert [table.sheet for table in open_sheets(tmp_path / "table.xlsx")] == book.sheetnames


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("1,2\n3,4\n", "no header"),
        ("id,Size,size \n1,2,3\n", "columns 2 and 3 are both named"),
        ("id,size\n1,2\n2,3,4\n3,4\n", "line 3: 3 cells where the header has 2"),
        ("id;size\n1;987\n2;1,234\n", 'line 3, column size: "1,234" could hold a decimal mark'),
        ("id;size\n1;987\n2;1.234\n", 'line 3, column size: "1.234" could hold a decimal mark'),
        ("id,size\n1,about 3\n", 'line 2, column size: "about 3" is not a number'),
        ('size,note\n1,a\n2,"b\n3,c\n4,d\n', "line 3: a quote never closes"),
        ("id,size\n1,inf\n", "is not a number"),
        ("id,weight\n1,2\n", "has no column size"),
        ("id,size\né,2\n".encode("latin-1"), "not UTF-8"),
        pytest.param(b"id,size\n" + b"a,2\n" * 100_000 + b"\xe9,2\n", "not UTF-8", id="late latin-1"),
    ],
)
def test_a_refusal_names_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        table = open_table(saved(tmp_path, content))
        table.read().numbers(table.column("size"))


@pytest.mark.parametrize("name", ["table.xlsx", "table.parquet", "table.csv.gz"])
def test_a_file_that_is_not_what_its_name_says_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="damaged"):
        open_table(saved(tmp_path, CLEAN, name))


def test_a_header_alone_is_a_table_with_no_rows(tmp_path):
    assert len(open_table(saved(tmp_path, "id,size")).read()) == 0


def test_number_spellings():
    cells = pa.array(["1\u00a0234,5", "−3", "(4)", "５", "1.234.567", "0,123", "NA", None, "1,2,3", "e5"])
    values, unreadable = numbers(cells, None)
    np.testing.assert_array_equal(values[:8], [1234.5, -3, -4, 5, 1234567, 0.123, np.nan, np.nan])
    assert unreadable.tolist() == [False] * 8 + [True] * 2
    assert numbers(pa.array(["1.234", "0.5"]), ",").values.tolist() == [1.234, 0.5]
    assert flags(pa.array(["2", "10", "unknown", "No."])).unreadable.tolist() == [True, True, False, False]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.lists(st.text('ab,"\n', max_size=4), max_size=4), max_size=40))
def test_streamed_lines_match_the_standard_library(tmp_path_factory, rows):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([["x", "y", "z"], *[["1", "2", "3"]] * 41, *rows])
    whole, ragged, line = [], [], 1
    reader = csv.reader(io.StringIO(text.getvalue()))
    for cells in reader:
        if line > 1 and any(cell.strip() for cell in cells):
            (whole if len(cells) == 3 else ragged).append(line)
        line = reader.line_num + 1
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(formats, "_BLOCK_BYTES", 64)
        batches = list(open_table(saved(tmp_path_factory.mktemp("t"), text.getvalue()), ["x"]).batches())
    assert [line for batch in batches for line in batch.lines] == whole
    assert [row.line for batch in batches for row in batch.ragged] == ragged


def test_a_file_that_is_read_only_in_part_stays_open_until_arrow_lets_go(tmp_path, monkeypatch):
    (path := tmp_path / "long.csv").write_text("a,b\n" + f"1,{'x' * 300}\n" * 15_000)
    streams, opened = [], pa.input_stream
    monkeypatch.setattr(pa, "input_stream", lambda *given: streams.append(opened(*given)) or streams[-1])
    batches = open_table(path).batches()
    assert 0 < len(next(batches)) < 15_000
    batches.close()
    assert [stream.closed for stream in streams] == [False]
