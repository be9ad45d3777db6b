"""From a file's arrival to the changed worklist row, under load, and the stream's memory meanwhile.

    python benchmarks/stream.py --seed N [--minutes 20] [--rate 2000] [--patients 2000] [--models DIR]

A simulated hospital is scored, and `oncorisk stream --score` is started. Each second one file lands, with
`rate` resources: new patients' charts, visits by patients who were already there, and one fallen LVEF. Her
clock starts when the file is due, and stops when her cardiotoxicity task can be read from the warehouse. DIR
is the `models` folder of a trained workspace, such as the demo's; without it, no trained model runs.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, islice
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import sqlalchemy as sa
from harness import ONCORISK
from inputs import latest_visits, lines_of, linked, repeated

from oncorisk.jobs.simulate import simulate
from oncorisk.warehouse.sql import Warehouse, tables
from oncorisk.warehouse.workspace import Workspace

LAST_DAY = "2026-12-31"  # the simulator's
PATIENTS_AT_ONCE, TARGET_SECONDS, LONGEST_WAIT = 500, 30, 300
LISTED = sa.select(tables.raised.c.patient_id).where(
    tables.raised.c.run_key == tables.LIVE_KEY, tables.raised.c.reason == "cardiotoxicity"
)


def line(kind: str, name: str, probe: int, **fields: object) -> str:
    subject = {"subject": {"reference": f"Patient/probe-{probe}"}} if kind != "Patient" else {}
    return json.dumps({"resourceType": kind, "id": f"{name}-{probe}", **subject, **fields}) + "\n"


def lvef(name: str, probe: int, value: int, day: str) -> str:
    code = {"coding": [{"system": "http://loinc.org", "code": "10230-1"}]}
    result = {"effectiveDateTime": day, "valueQuantity": {"value": value, "unit": "%"}}
    return line("Observation", name, probe, status="final", code=code, **result)


def treated(probe: int) -> str:
    cancer = {"coding": [{"system": "http://snomed.info/sct", "code": "254837009"}]}
    dose = {"effectiveDateTime": "2026-08-10", "medicationCodeableConcept": {"text": "doxorubicin"}}
    return (
        line("Patient", "probe", probe, gender="female", birthDate="1960-01-01")
        + line("Condition", "cancer", probe, code=cancer, onsetDateTime="2026-07-01")
        + lvef("before", probe, 62, "2026-08-01")
        + line("MedicationAdministration", "dose", probe, status="completed", **dose)
        + lvef("well", probe, 61, LAST_DAY)
    )


def new_charts(folder: Path, first: int, seed: int) -> Iterator[bytes]:
    """Resources of ever new patients, one patient after another."""
    for start in count(first, PATIENTS_AT_ONCE):
        simulate(folder, patients=PATIENTS_AT_ONCE, first=start, seed=seed, cores=1)
        charts = defaultdict(list)
        for text in lines_of(folder):
            charts[linked(text, b"Patient") or json.loads(text)["id"].encode()].append(text)
        yield from (text for chart in charts.values() for text in chart)


def new_visits(hospital: Path, seed: int) -> Iterator[bytes]:
    """A visit brings few resources and rescores a whole chart, so it is the dearer kind of load."""
    visits, chance = latest_visits(hospital), Random(seed)
    for number in count():
        yield from repeated(chance.choice(visits), LAST_DAY, number)


def write_load(root: Path, seconds: int, given: argparse.Namespace) -> float:
    """Returns how many patients a file touches, on average."""
    charts = new_charts(root / "charts", given.patients + 1, given.seed)
    visits, of_visits = new_visits(root / "hospital", given.seed), round((given.rate - 1) * given.visits)
    touched = 0
    for probe in range(seconds):
        lines = [*islice(visits, of_visits), *islice(charts, given.rate - 1 - of_visits)]
        touched += len({linked(text, b"Patient") for text in lines} - {b""})
        fallen = lvef("well", probe, 40, LAST_DAY).encode()
        (root / f"ready/{probe}.ndjson").write_bytes(b"".join([*lines, fallen]))
    os.sync()
    return touched / seconds


def cohort(root: Path) -> int:
    live = sa.select(sa.func.count()).where(tables.patients.c.run_key == tables.LIVE_KEY)
    with Warehouse.open(Workspace.open(root / "workspace")) as warehouse, warehouse.reading() as connection:
        return connection.scalar(live)


def megabytes(process: psutil.Process) -> float:
    total = 0
    for each in [process, *process.children(recursive=True)]:
        with suppress(psutil.Error):
            total += each.memory_full_info().pss
    return total / 1e6


def measure(root: Path, seconds: int, stream: subprocess.Popen) -> tuple[list[float], list[float]]:
    """Each probe's latency, infinite if she was never listed, and the memory every ten seconds."""
    sent: dict[str, float] = {}
    latency: dict[str, float] = {}
    memory, began = [], time.monotonic()
    with Warehouse.open(Workspace.open(root / "workspace")) as warehouse:
        while len(latency) < seconds and time.monotonic() - began < seconds + LONGEST_WAIT:
            if stream.poll() is not None:
                sys.exit((root / "log").read_text())
            while len(sent) < min(seconds, time.monotonic() - began):
                probe = len(sent)
                (root / f"ready/{probe}.ndjson").rename(root / f"landing/{probe}.ndjson")
                sent[f"probe-{probe}"] = began + probe  # so that a late sender cannot ease the load unseen
                if probe % 10 == 0:
                    memory.append(megabytes(psutil.Process(stream.pid)))
            with warehouse.reading() as connection:
                listed = {name for name in connection.scalars(LISTED) if name.startswith("probe-")}
            if listed - sent.keys():
                sys.exit("A patient was listed before her LVEF fell, so her latency would mean nothing.")
            latency |= {name: time.monotonic() - sent[name] for name in listed - latency.keys()}
            time.sleep(0.5)
    return [latency.get(name, np.inf) for name in sent], memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--visits", type=float, default=0.1, help="their share of the resources")
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--rate", type=int, default=2000)
    parser.add_argument("--patients", type=int, default=2000)
    parser.add_argument("--models", type=Path)
    parser.add_argument("--log", action="store_true", help="print what the stream said")
    arguments = parser.parse_args()
    seconds = round(60 * arguments.minutes)
    models = ["--models", arguments.models, "--allow-synthetic-models"] if arguments.models else []
    with TemporaryDirectory() as temporary:
        root = Path(temporary)
        command = [ONCORISK, "--workspace", root / "workspace"]
        simulate(root / "hospital", patients=arguments.patients, seed=arguments.seed)
        (root / "probes.ndjson").write_text("".join(map(treated, range(seconds))))
        subprocess.run([*command, "run", root / "hospital", root / "probes.ndjson", *models], check=True)
        for name in ("ready", "landing"):
            (root / name).mkdir()
        touched, before = write_load(root, seconds, arguments), cohort(root)

        with (root / "log").open("w") as log:
            stream = subprocess.Popen([*command, "stream", root / "landing", "--score", *models], stderr=log)
        try:
            while "Watching" not in (root / "log").read_text() and stream.poll() is None:
                time.sleep(0.5)
            latencies, memory = measure(root, seconds, stream)
        finally:
            stream.terminate()
            stream.wait()
        after = cohort(root)
        if arguments.log:
            print((root / "log").read_text())

    median, p95, worst = np.percentile(latencies, [50, 95, 100], method="inverted_cdf")
    print(f"{seconds:,} probes among {seconds * arguments.rate:,} resources, {arguments.rate:,} a second")
    print(f"{touched:.0f} patients a second had new facts; the live cohort grew from {before:,} to {after:,}")
    print(f"trained models: {arguments.models or 'none'}")
    print(f"latency: median {median:.1f} s, p95 {p95:.1f} s (target {TARGET_SECONDS}), worst {worst:.1f} s")
    quarters = (f"{np.median(part):,.0f}" for part in np.array_split(memory, min(4, len(memory))))
    print(f"memory of all its processes, median of each quarter: {', '.join(quarters)} MB")


if __name__ == "__main__":
    main()
