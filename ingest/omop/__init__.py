"""OMOP CDM 5.3 and 5.4, as CSV or Parquet, with or without the vocabulary tables."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from oncorisk.core.settings import Settings
from oncorisk.core.tabular import Table, name_key
from oncorisk.ingest.extracts.dates import Dates
from oncorisk.ingest.extracts.files import plain_tables, table_name
from oncorisk.ingest.extracts.rows import Layout, count_unused
from oncorisk.ingest.formats import Batch, Input, Share
from oncorisk.ingest.omop.lookups import CDM, Lookups
from oncorisk.ingest.omop.tables import CONVERTERS, fields_of

_LOOKUPS = ("concept", "care_site", "provider")
# Any extract may have tables like these. They are OMOP's only beside one that cannot be anything else.
_UNREMARKABLE = ("provider", "care_site", "death")


def find(files: Sequence[Path], settings: Settings) -> list[Input]:
    found: dict[str, list[Table]] = defaultdict(list)
    for table in plain_tables(files):
        if name := _recognise(table):
            found[name].append(table)
    if not any(name in CDM["tables"] and name not in _UNREMARKABLE for name in found):
        return []
    return [_input(name, table, found, settings) for name, tables in found.items() for table in tables]


def _recognise(table: Table) -> str | None:
    headers = set(map(name_key, table.columns))
    called = table_name(table.path).lower()
    if called in CDM["unused"].split():
        return called
    for name, columns in CDM["tables"].items():
        if headers.issuperset(map(name_key, columns.split())) and (
            name not in _UNREMARKABLE or name == called
        ):
            return str(name)
    # A study's extract keeps a table's name and only the columns that it needs.
    if called in CDM["cut_down"] and table.find("person_id"):
        return called if all(table.find(*need.split()) for need in CDM["cut_down"][called]) else None
    return None


def _input(name: str, table: Table, found: dict[str, list[Table]], settings: Settings) -> Input:
    if name not in CONVERTERS:
        return Input(table.path, partial(count_unused, table, name))
    headers = {field: header for field in fields_of(name) if (header := table.find(field))}
    dated = [header for field, header in headers.items() if field.endswith(("_date", "_datetime"))]
    layout = Layout(table, headers, Dates(table, dated, settings.dates.order))
    # Parquet has a type for dates, and may come in thousands of parts.
    if table.path.suffix != ".parquet":
        layout.check_dates()
    lookups = {lookup: _nearest(found.get(lookup, []), table.path) for lookup in _LOOKUPS}
    # Rows hold what was looked up, so a vocabulary that arrives later must load them again.
    sizes = {lookup: [each.path.stat().st_size for each in tables] for lookup, tables in lookups.items()}
    return Input(table.path, partial(_read, name, layout, lookups), f"{sizes} {settings.dates.order}")


def _nearest(tables: list[Table], path: Path) -> list[Table]:
    """Several extracts may come in one ingest, each with its own lookups."""
    shared = [len(os.path.commonpath([str(table.path.absolute()), str(path.absolute())])) for table in tables]
    return [table for table, length in zip(tables, shared, strict=True) if length == max(shared)]


def _read(name: str, layout: Layout, lookups: dict[str, list[Table]], share: Share) -> Iterator[Batch]:
    return layout.read(partial(CONVERTERS[name], Lookups(layout, lookups)), share)
