"""The inputs of benchmarks/product.py. Each is made from the seed on first use, and kept."""

import base64
import json
import re
import shutil
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import count, islice
from pathlib import Path
from random import Random

from oncorisk.jobs.simulate import simulate
from oncorisk.simulate.hospital import LAST_DAY
from oncorisk.simulate.story import iso_date

NEW_DATA, OF_IT_NEW_PATIENTS = 0.01, 0.1
NEXT_DAY = iso_date(LAST_DAY + 1)
_SEEN_SINCE = iso_date(LAST_DAY - 730)
_INSTANT = re.compile(rb"(\d{4}-\d\d-\d\d)(T\d\d:\d\d:\d\d)Z")
_OWN_IDS = re.compile(rb'(?:"id":"|"Encounter/)\d+')


@dataclass(frozen=True)
class Inputs:
    folder: Path
    seed: int

    def kept(self, name: str, write: Callable[[Path], object]) -> Path:
        done = self.folder / f"seed-{self.seed}" / name
        if not done.exists():
            print(f"Making {done}", file=sys.stderr, flush=True)
            shutil.rmtree(draft := done.with_name(f"{name}.partial"), ignore_errors=True)
            draft.mkdir(parents=True)
            write(draft)
            draft.rename(done)
        return done

    def hospital(self, patients: int, cancer_percent: int = 100) -> Path:
        return self.kept(
            f"hospital-{patients}-{cancer_percent}",
            lambda out: simulate(out, patients=patients, seed=self.seed, cancer_share=cancer_percent / 100),
        )

    def next_night(self, patients: int) -> Path:
        """A hundredth as many resources: a tenth are new patients' charts, the rest the next day's visits."""

        def write(out: Path) -> None:
            first = self.hospital(patients)
            newcomers = max(round(patients * NEW_DATA * OF_IT_NEW_PATIENTS), 1)
            simulate(out / "new-patients", patients=newcomers, first=patients + 1, seed=self.seed)
            wanted = NEW_DATA * resources_in(first) - resources_in(out / "new-patients")
            _write(out, _next_day(first, wanted, Random(self.seed)))

        return self.kept(f"next-night-{patients}", write)

    def giant(self, facts: int) -> Path:
        """One patient in treatment. Her chart is copied, each time up to a year earlier, to the size."""

        def write(out: Path) -> None:
            patient, chart = _in_treatment(self.hospital(200))
            _write(out, [patient, *islice(_copies(chart, Random(self.seed)), facts)])

        return self.kept(f"giant-{facts}", write)

    def bundle(self, facts: int = 0) -> Path:
        """A Bundle of a patient in treatment: her chart as it is, or copied up to a number of facts."""

        def write(out: Path) -> None:
            patient, chart = _in_treatment(self.hospital(200))
            lines = islice(_copies(chart, Random(self.seed)), facts) if facts else chart
            entries = b",".join(b'{"resource":%s}' % line.strip() for line in [patient, *lines])
            bundle = b'{"resourceType":"Bundle","type":"collection","entry":[%s]}' % entries
            (out / "bundle.json").write_bytes(bundle)

        return self.kept(f"bundle-{facts}", write) / "bundle.json"

    def notes(self, patients: int, most: int) -> Path:
        def write(out: Path) -> None:
            with (out / "notes.jsonl").open("w") as file:
                for note in map(json.loads, islice(lines_of(self.hospital(patients), "Document*"), most)):
                    text = base64.b64decode(note["content"][0]["attachment"]["data"]).decode()
                    print(json.dumps({"id": note["id"], "text": text}), file=file)

        return self.kept(f"notes-{patients}-{most}", write) / "notes.jsonl"


def lines_of(export: Path, types: str = "*") -> Iterator[bytes]:
    for path in sorted(export.rglob(f"{types}.ndjson")):
        with path.open("rb") as file:
            yield from file


def resources_in(export: Path, kind: str | None = None) -> int:
    files = json.loads((export / "manifest.json").read_text())["output"]
    return sum(file["count"] for file in files if kind in (None, file["type"]))


def linked(line: bytes, kind: bytes) -> bytes:
    """The id that a simulated resource refers to, or nothing. Parsing every line would take minutes."""
    return line.partition(b'"%s/' % kind)[2].partition(b'"')[0]


def _write(out: Path, lines: Iterable[bytes]) -> None:
    with ExitStack() as stack:
        files = {}
        for line in lines:
            if (kind := line.split(b'"', 4)[3].decode()) not in files:
                files[kind] = stack.enter_context((out / f"{kind}.ndjson").open("wb"))
            files[kind].write(line)


def _living(export: Path) -> dict[bytes, bytes]:
    alive = (line for line in lines_of(export, "Patient") if b"deceased" not in line)
    return {json.loads(line)["id"].encode(): line for line in alive}


def latest_visits(export: Path) -> list[bytes]:
    """For each living patient who was seen in the last two years, all that her latest visit charted."""
    living = _living(export)
    latest = {linked(line, b"Patient"): line for line in lines_of(export, "Encounter")}
    visits = {}
    for patient, line in latest.items():
        if patient in living and (visit := json.loads(line))["period"]["start"] >= _SEEN_SINCE:
            visits[visit["id"].encode()] = line
    for line in lines_of(export):
        if (visit := linked(line, b"Encounter")) in visits:
            visits[visit] += line
    return list(visits.values())


def repeated(visit: bytes, day: str, mark: object = "again") -> list[bytes]:
    """The same visit on another day, with new ids."""
    moved = _INSTANT.sub(day.encode() + rb"\2Z", visit)
    return _OWN_IDS.sub(rf"\g<0>-{mark}".encode(), moved).splitlines(keepends=True)


def _next_day(export: Path, resources: float, chance: Random) -> Iterator[bytes]:
    visits = latest_visits(export)
    for visit in chance.sample(visits, len(visits)):
        if resources <= 0:
            return
        resources -= visit.count(b"\n")
        yield from repeated(visit, NEXT_DAY)
    sys.exit(f"{export} has too few visits to make {NEW_DATA:.0%} more data.")


def _in_treatment(export: Path) -> tuple[bytes, list[bytes]]:
    """The Patient and the chart of whoever had doxorubicin last."""
    living, charts = _living(export), defaultdict(list)
    for line in lines_of(export):
        charts[linked(line, b"Patient")].append(line)
    doses = (line for patient in living for line in charts[patient] if b"doxorubicin" in line)
    patient = linked(max(doses, key=_INSTANT.findall), b"Patient")
    return living[patient], charts[patient]


def _copies(chart: list[bytes], chance: Random) -> Iterator[bytes]:
    yield from chart
    for copy in count():
        earlier = timedelta(seconds=chance.randrange(365 * 86_400))

        def shifted(found: re.Match[bytes], earlier: timedelta = earlier) -> bytes:
            return (datetime.fromisoformat(found[0][:-1].decode()) - earlier).isoformat().encode() + b"Z"

        moved = _OWN_IDS.sub(rb"\g<0>-%d" % copy, _INSTANT.sub(shifted, b"".join(chart)))
        yield from moved.splitlines(keepends=True)
