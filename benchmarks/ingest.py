"""Files to committed records, against Spark's JSON reader and Pathling on the same files and cores.

    python benchmarks/ingest.py [DATA/fhir/mimic-demo ...] [--gigabytes 2] [--pathling VENV]

The folders' resources, or else a simulated hospital's, are copied with new ids up to the size. Start-up
is left out on every side: each engine first loads a smaller copy. VENV is a virtual environment with
`pathling` installed, its JARs in VENV/jars and Java 21 in VENV/jdk; docs/ingest.md has the commands.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from ingest_corpus import Sample, read_sample, write_bundles, write_ndjson
from measuring import peak_megabytes, watching

from oncorisk.core.records import Kind
from oncorisk.jobs.engines import Engines
from oncorisk.jobs.ingest import load
from oncorisk.jobs.progress import console
from oncorisk.jobs.simulate import simulate
from oncorisk.jobs.spreading import on_spark
from oncorisk.warehouse.records import Records
from oncorisk.warehouse.workspace import Workspace

MB = 1 << 20


@dataclass(frozen=True)
class Timing:
    seconds: float
    records: int
    rows: int
    peak_mb: int = 0


def ours(engines: Engines, folder: Path) -> Timing:
    workspace = Workspace.open(Path(mkdtemp(dir=engines.scratch)))
    spread = on_spark(engines, always="Loading records")
    os.sync()  # or our fsync would wait for the benchmark's own input to reach the disk
    with watching(os.getpid()) as readings:
        began = time.perf_counter()
        summary = load(workspace, [folder], spread=spread, workers=engines.cores)
        seconds = time.perf_counter() - began
    assert not summary.problems and not summary.total.quarantined, summary
    rows = sum(file.rows for kind in (Kind.FACT, Kind.ENTITY) for file in Records(workspace).files(kind))
    shutil.rmtree(workspace.root)
    return Timing(seconds, summary.total.records, rows, peak_megabytes(readings))


def peer(
    name: str, warm_up: Path, folder: Path, records: int, cores: int, venv: Path | None = None
) -> Timing:
    python = venv / "bin/python" if venv else sys.executable
    java = {"JAVA_HOME": str(venv / "jdk")} if venv else {}
    command = [
        python,
        Path(__file__).with_name("ingest_peers.py"),
        name,
        warm_up,
        folder,
        folder.with_name(name),
        cores,
    ]
    inherited = {
        key: value for key, value in os.environ.items() if not key.startswith(("SPARK", "PYSPARK", "LOG4J"))
    }
    done = subprocess.run(list(map(str, command)), env=inherited | java, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{name} failed:\n{done.stderr[-2000:]}")
    return Timing(records=records, **json.loads(done.stdout.splitlines()[-1]))


def show(label: str, size: float, timing: Timing) -> Timing:
    rates = f"{size / MB / timing.seconds:7,.0f} MB/s {timing.records / timing.seconds:10,.0f} records/s"
    print(
        f"{label:34}{size / MB:7,.0f} MB {timing.rows:11,} rows {timing.seconds:7.2f} s {rates}", flush=True
    )
    return timing


def other_shapes(engines: Engines, sample: Sample, scratch: Path, size: int) -> None:
    half, patients = size // 2, max(size // (MB // 2), 50)
    shapes = {
        "one huge file": lambda out: write_ndjson(sample, out, size, one_file=True),
        "gzip, a file a type": lambda out: write_ndjson(sample, out, half, packed=True),
        "gzip, one file": lambda out: write_ndjson(sample, out, half, one_file=True, packed=True),
        "small Bundles": lambda out: write_bundles(sample, out, min(20_000, size // 100_000)),
        "OMOP (simulated)": lambda out: simulate(out, patients=patients, format="omop"),
        "flat CSV (simulated)": lambda out: simulate(out, patients=patients, format="csv"),
    }
    for label, write in shapes.items():
        write(out := scratch / "shape")
        on_disk = sum(path.stat().st_size for path in out.iterdir() if path.is_file())
        show(f"oncorisk, {label}", half if "gzip" in label else on_disk, ours(engines, out))
        shutil.rmtree(out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--pathling", type=lambda text: Path(text).absolute(), metavar="VENV")
    arguments = parser.parse_args()
    console.quiet, size = True, int(arguments.gigabytes * 1024 * MB)
    with TemporaryDirectory() as name:
        scratch = Path(name)
        if not arguments.folders:
            simulate(scratch / "hospital", patients=500)
        sample = read_sample(arguments.folders or [scratch / "hospital"])
        small, tenth, whole = (write_ndjson(sample, scratch / f"part-{n}", size // n) for n in (50, 10, 1))
        with Engines(Workspace.open(scratch / "workspace")) as engines:
            ours(engines, tenth)
            on_tenth = show("oncorisk, a tenth", size / 10, ours(engines, tenth))
            on_whole = show("oncorisk", size, ours(engines, whole))
            other_shapes(engines, sample, scratch, size)
        for label, target, venv in (("Spark", 2, None), ("Pathling", 10, arguments.pathling)):
            if venv or label == "Spark":
                timing = peer(
                    label.lower(), small if venv else tenth, whole, on_whole.records, engines.cores, venv
                )
                ratio = show(label, size, timing).seconds / on_whole.seconds
                print(f"{ratio:.2f} times as fast as {label} on {engines.cores} cores (target {target})")
        print(f"Peak memory: {on_tenth.peak_mb:,} MB on a tenth, {on_whole.peak_mb:,} MB on the whole")


if __name__ == "__main__":
    main()
