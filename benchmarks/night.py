"""The parts of benchmarks/product.py that time whole nights, and what a cluster is sized from."""

import json
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from harness import ONCORISK, Baseline, Bench, each_size, part, show
from inputs import NEXT_DAY, lines_of, linked, resources_in
from measuring import DRIVER, JVM, ROLES, Cost, measure
from routes import time_her_routes

from oncorisk.serving.catalog import TRAINABLE
from oncorisk.warehouse.sql import Warehouse
from oncorisk.warehouse.workspace import Workspace

SPARSE_PERCENT = 3
GIANT_FACTS_A_PATIENT = 20  # of --patients, which makes a million at the default
BERT_SAMPLES = 20, 3020  # their difference leaves out loading the model


@dataclass(frozen=True)
class Nights:
    spark: Baseline
    first: Cost
    following: Cost
    stored: tuple[Counter[str], Counter[str]]  # after each


@part("demo")
def demo(bench: Bench) -> None:
    """The demo, whose models the other parts then use."""
    bench.demo(bench.spark_reads(bench.inputs.hospital(2000).glob("*.ndjson")))


@part("run")
def nights(bench: Bench) -> None:
    """A first and a following night at both sizes, with each stage's cost and the bytes stored."""
    few, many = bench.sizes
    small, large = (_two_nights(bench, patients) for patients in each_size(bench.sizes))
    for name, pair in (
        ("first", (small.first, large.first)),
        ("following", (small.following, large.following)),
    ):
        _print_stages(f"{name} night", *pair, more=many - few)
    before, after = large.stored
    print(f"\n{'bytes a patient':32}{'after one night':>18}{'the next adds':>18}")
    for name in sorted(after):
        print(f"{name:32}{before[name] / many:18,.0f}{(after[name] - before[name]) / many:18,.0f}")

    first, following = large.first, large.following
    bench.judge(f"first night of {many:,}", first.seconds / large.spark.seconds, 2, "times Spark's read")
    bench.judge("its memory over all processes", first.megabytes() * 2**20 / 1e9, 8, "GB")
    started = following.seconds_once_started, first.seconds_once_started
    claim = "following night without start-up, {:.1f} s against {:.1f} s".format(*started)
    bench.judge(claim, started[0] / started[1], 0.2, "of the first")
    bench.judge("ten times the patients", first.seconds / small.first.seconds, 11, "times the time")
    ratio = first.seconds_once_started / small.first.seconds_once_started
    bench.judge("the same without start-up", ratio, 11, "times the time")
    for role in (DRIVER, JVM):
        peaks = (f"{each.first.megabytes(role):,} MB" for each in (small, large))
        bench.verdicts.append(
            f"{'':7}the {role}'s peak memory at {few:,} and {many:,}: {' and '.join(peaks)}"
        )


def _two_nights(bench: Bench, patients: int) -> Nights:
    export, news = bench.inputs.hospital(patients), bench.inputs.next_night(patients)
    site = bench.new_site("draft")
    spark = bench.spark_reads(export.glob("*.ndjson"))
    first = bench.time(site, "run", export, beside=spark)
    stored = _stored(site)
    touched = Counter(linked(line, b"Patient") for line in lines_of(news))
    print(
        f"Next come {touched.total():,} resources, or {touched.total() / resources_in(export):.2%}, "
        f"for {len(touched.keys() - {b''}):,} patients."
    )
    following = bench.time(site, "run", news, beside=Baseline("the first night", first.seconds))
    with Warehouse.open(Workspace.open(site)) as warehouse:
        run = warehouse.latest_run()
    if not (run and str(run.as_of) == NEXT_DAY and run.models.keys() >= TRAINABLE.keys()):
        sys.exit(f"The following night must be as of {NEXT_DAY} and use every model, and was not.")
    return Nights(spark, first, following, (stored, _stored(site.rename(bench.fresh(f"site-{patients}")))))


def _stored(site: Path) -> Counter[str]:
    """Bytes by table. A file with several hard links counts once."""
    files = {path.stat().st_ino: path for path in site.rglob("*") if path.is_file()}
    sizes: Counter[str] = Counter()
    for path in files.values():
        top, *rest = path.relative_to(site).parts
        if top == "tables" or top.startswith("warehouse.db"):
            sizes[rest[0] if rest else "SQL"] += path.stat().st_size
    return sizes


def _print_stages(title: str, small: Cost, large: Cost, more: int) -> None:
    """The difference between two sizes leaves out what a stage costs whatever its size."""
    roles = "".join(f"{role:>9}" for role in ROLES)
    print(f"\n{title:32}{'seconds':>18}{'CPU ms a patient':>27}")
    print(f"{'':32}{'small':>9}{'large':>9}{roles}")
    lesser = small.stages()
    for name, stage in large.stages().items():
        base = lesser.get(name, Counter())
        costs = "".join(f"{1000 * (stage[role] - base[role]) / more:9.3f}" for role in ROLES)
        serial = "  serial in the driver" if 2 * stage[DRIVER] > sum(stage[role] for role in ROLES) else ""
        print(f"{name:32}{base['wall']:9.1f}{stage['wall']:9.1f}{costs}{serial}")


@part("phenotype")
def notes(bench: Bench) -> None:
    """The rules and the BERT tagger on samples of the notes, scaled to a first night."""
    cpu = []
    for size in each_size(BERT_SAMPLES, "notes"):
        command = "env", "OMP_NUM_THREADS=1", ONCORISK, "--workspace", bench.fresh("draft"), "phenotype"
        sample = bench.inputs.notes(bench.patients, size)
        show("phenotype --tagger rules", rules := measure(*command, sample, "--tagger", "rules"))
        bert = measure(*command, sample, "--tagger", "bert", "--checkpoint", bench.checkpoint)
        show("phenotype --tagger bert, on one thread", bert, Baseline("the rules", rules.seconds))
        cpu.append((len(sample.read_text().splitlines()), bert.cpu))
    bench.timed.add("phenotype")
    each = (cpu[1][1] - cpu[0][1]) / (cpu[1][0] - cpu[0][0])
    count = resources_in(bench.inputs.hospital(bench.patients), "DocumentReference")
    length = sum(len(json.loads(line)["text"]) for line in sample.read_text().splitlines()) / cpu[1][0]
    bench.verdicts.append(
        f"{'':7}BERT would add {each * count:,.0f} CPU-seconds to the first night: SCALED to {count:,} notes "
        f"from {cpu[1][0]:,} of {length:.0f} characters, at {1000 * each:.1f} ms each"
    )


@part("run")
def bundle(bench: Bench) -> None:
    """One patient's Bundle, in a new workspace with every model."""
    file = bench.inputs.bundle()
    cost = bench.time(bench.new_site("draft"), "run", file, beside=bench.spark_reads([file]))
    bench.judge("run on one small Bundle", cost.seconds, 25, "s")


@part("run")
def sparse(bench: Bench) -> None:
    """A first night where only 3% have breast cancer."""
    export = bench.inputs.hospital(bench.patients, SPARSE_PERCENT)
    cost = bench.time(
        bench.new_site("draft"), "run", export, beside=bench.spark_reads(export.glob("*.ndjson"))
    )
    _print_wall(cost)


@part("run")
def giant(bench: Bench) -> None:
    """One patient with a million facts, through a night, her page and the API."""
    export, site = bench.inputs.giant(GIANT_FACTS_A_PATIENT * bench.patients), bench.new_site("giant")
    _print_wall(bench.time(site, "run", export, beside=bench.spark_reads(export.glob("*.ndjson"))))
    time_her_routes(bench, site)


def _print_wall(cost: Cost) -> None:
    print("   ", "; ".join(f"{name} {stage['wall']:.1f} s" for name, stage in cost.stages().items()))
