"""The parts of benchmarks/product.py that time the commands around a night."""

import json
from pathlib import Path
from typing import get_args, get_type_hints

from harness import ONCORISK, Baseline, Bench, each_size, part, python, show
from inputs import lines_of
from measuring import measure
from stand_in import standing_in

from oncorisk.jobs.commands.inspect import export as export_command

QUICK_SECONDS = 1.5
_ONE_QUERY = """
import sys, sqlalchemy as sa
connection = sa.create_engine(f"sqlite:///{sys.argv[1]}/warehouse.db").connect()
connection.execute(sa.text("select * from runs")).all()
"""
_PARQUET_TO_CSV = """
import os, sys, pyarrow.csv, pyarrow.parquet
file = pyarrow.parquet.ParquetFile(sys.argv[1])
with pyarrow.csv.CSVWriter(os.devnull, file.schema_arrow) as writer:
    for batch in file.iter_batches():
        writer.write(batch)
"""
_DOWNLOAD = """
import json, sys, urllib.request
for number, file in enumerate(json.load(urllib.request.urlopen(sys.argv[1]))["output"]):
    urllib.request.urlretrieve(file["url"], f"{sys.argv[2]}/{number}.ndjson")
"""
_USERS = "add nurse", "password nurse", "role nurse analyst", "token nurse", "revoke nurse"
_USERS += "disable nurse", "enable nurse", "list"


def _one_query(site: Path) -> Baseline:
    return python("one query by SQLAlchemy", _ONE_QUERY, site)


def _copying(bench: Bench, folder: Path) -> Baseline:
    cost = measure("sh", "-c", 'cp -a "$0" "$1" && sync -f "$1"', folder, bench.fresh("copy"))
    bench.fresh("copy")
    return Baseline("cp and sync", cost.seconds)


def _someone(bench: Bench, patients: int) -> str:
    return json.loads(next(lines_of(bench.inputs.hospital(patients), "Patient")))["id"]


@part("status", "models", "models list", "models show", "explain")
def looking(bench: Bench) -> None:
    """The commands that only look."""
    for patients in each_size(bench.sizes):
        floor = _one_query(site := bench.site(patients))
        for words in ("status", "models"):
            cost = bench.time(site, words, beside=floor)
            bench.judge(f"{words} with {patients:,} patients", cost.seconds, QUICK_SECONDS, "s")
        for words in ("--help", "--log-format json status --json", "models list", "models show cardiac"):
            bench.time(site, *words.split(), beside=floor)
        bench.time(site, "explain", _someone(bench, patients), beside=floor)


@part("export")
def exports(bench: Bench) -> None:
    """Every table in every format, beside Arrow turning the same rows from Parquet into CSV."""
    choices = {name: get_args(hint) for name, hint in get_type_hints(export_command).items()}
    for patients in each_size(bench.sizes):
        site, rows = bench.site(patients), bench.path("rows.parquet")
        for table in choices["table"]:
            costs = [measure(ONCORISK, "--workspace", site, "export", table, "--format", "parquet", out=rows)]
            arrow = python("Arrow", _PARQUET_TO_CSV, rows)
            show(f"export {table} --format parquet", costs[0], arrow)
            for form in (each for each in choices["format"] if each != "parquet"):
                costs.append(bench.time(site, "export", table, "--format", form, beside=arrow))
            slowest = max(cost.seconds for cost in costs)
            bench.judge(
                f"export {table} with {patients:,} patients, slowest format", slowest, QUICK_SECONDS, "s"
            )
        rows.unlink()


@part("backup", "restore", "prune", "forget", "doctor", *(f"users {words.split()[0]}" for words in _USERS))
def upkeep(bench: Bench) -> None:
    """A backup and its restoration. What changes a workspace is then done to the restored one."""
    for patients in each_size(bench.sizes):
        site, backup, restored = bench.site(patients), bench.fresh("backup"), bench.fresh("draft")
        copying, floor = _copying(bench, site), _one_query(site)
        bench.time(site, "backup", backup, beside=copying)
        bench.time(restored, "restore", backup, "--nobody-forgotten", beside=copying)
        bench.time(restored, "prune", beside=floor)
        bench.time(restored, "forget", _someone(bench, patients), "--yes", beside=copying)
        bench.fresh("backup")
    print("-- at any size")
    for words in _USERS:
        bench.time(restored, "users", *words.split(), beside=floor)
    bench.time(restored, "doctor", beside=bench.spark_reads([bench.inputs.bundle()]))


@part("simulate", "ingest", "score", "pull", "push")
def steps(bench: Bench) -> None:
    """A night in separate steps, and with a FHIR server that answers at once."""
    for patients in each_size(bench.lesser_sizes):
        site, export = bench.new_site("draft"), bench.inputs.hospital(patients)
        hospital = "--patients", patients, "--seed", bench.inputs.seed
        bench.time(site, "simulate", bench.fresh("export"), *hospital, beside=_copying(bench, export))
        spark = bench.spark_reads(export.glob("*.ndjson"))
        ingest = bench.time(site, "ingest", export, beside=spark)
        bench.time(site, "score", beside=spark)
        with standing_in(export) as server:
            bench.fresh("export").mkdir()
            download = python("download", _DOWNLOAD, f"{server}/status", bench.path("export"))
            both = Baseline("urllib, then ingest", download.seconds + ingest.seconds)
            bench.time(bench.fresh("pulled"), "pull", f"{server}/fhir", beside=both)
            same = bench.time(site, "export", "risk_scores", "--format", "jsonl", beside=None)
            pushing = "push", "--allow-synthetic-models", f"{server}/fhir"
            bench.time(site, *pushing, beside=Baseline("that export", same.seconds))
        for name in ("export", "pulled"):
            bench.fresh(name)
