"""What the parts of benchmarks/product.py share: running a command beside its baseline, and saying so."""

import os
import shutil
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import typer
from inputs import Inputs
from measuring import Cost, measure

from oncorisk.jobs.cli import app

ONCORISK = Path(sys.executable).with_name("oncorisk")
HEADING = f"{'':52}{'time':>10}{'CPU':>10}{'memory':>10}   times its baseline"
_READ_AND_WRITE = """
import sys
from pathlib import Path
from pyspark.sql import SparkSession
options = {"spark.ui.enabled": "false", "spark.driver.bindAddress": "127.0.0.1", "spark.driver.memory": "4g"}
spark = SparkSession.builder.master("local[*]").config(map=options).getOrCreate()
for number, file in enumerate(sys.argv[2:]):
    spark.read.json(file).write.parquet(f"{sys.argv[1]}/{number}")
"""


class Baseline(NamedTuple):
    name: str
    seconds: float


class Part(NamedTuple):
    run: Callable[["Bench"], None]
    covers: frozenset[str]  # commands, such as "models list", and routes, such as "GET /patient"


def part(*covers: str) -> Callable[[Callable[["Bench"], None]], Part]:
    return lambda run: Part(run, frozenset(covers))


def commands(group: Any = None) -> dict[str, Any]:
    """Every command that can be run, by its words."""
    found = {}
    for name, each in (group or typer.main.get_command(app)).commands.items():
        if is_group := hasattr(each, "commands"):
            found |= {f"{name} {words}": inner for words, inner in commands(each).items()}
        if not is_group or each.invoke_without_command:
            found[name] = each
    return found


def show(label: str, cost: Cost, baseline: Baseline | None = None) -> None:
    beside = (
        f"   {cost.seconds / baseline.seconds:.2f} ({baseline.name}, {baseline.seconds:.2f} s)"
        if baseline
        else ""
    )
    print(f"{label:52.52}{cost.seconds:8.2f} s{cost.cpu:8.1f} s{cost.megabytes():7,} MB{beside}", flush=True)


def python(name: str, code: str, *arguments: object) -> Baseline:
    return Baseline(name, measure(sys.executable, "-c", code, *arguments).seconds)


@dataclass
class Bench:
    inputs: Inputs
    patients: int
    given_models: Path | None
    checkpoint: Path | None
    timed: set[str] = field(default_factory=set)
    verdicts: list[str] = field(default_factory=list)

    @property
    def sizes(self) -> tuple[int, int]:
        return self.patients // 10, self.patients

    @property
    def lesser_sizes(self) -> tuple[int, int]:
        """For work that would take far longer than a night at the full size."""
        return self.patients // 100, self.patients // 10

    def path(self, name: str) -> Path:
        """A place for results, which later parts and later runs can use."""
        (folder := self.inputs.folder / f"seed-{self.inputs.seed}" / "results").mkdir(
            parents=True, exist_ok=True
        )
        return folder / name

    def fresh(self, name: str) -> Path:
        shutil.rmtree(self.path(name), ignore_errors=True)
        return self.path(name)

    def time(self, workspace: Path, *words: object, beside: Baseline | None, out: Path | None = None) -> Cost:
        cost = measure(ONCORISK, "--workspace", workspace, *words, out=out)
        said = [each.name if isinstance(each, Path) else str(each) for each in words]
        self.timed |= commands().keys() & {said[0], " ".join(said[:2])}
        show(" ".join(said), cost, beside)
        return cost

    def judge(self, claim: str, figure: float, most: float, unit: str) -> None:
        verdict = "met" if figure <= most else "MISSED"
        self.verdicts.append(f"{verdict:7}{claim}: {figure:.2f} {unit} (at most {most:g})")

    def spark_reads(self, files: Iterable[Path]) -> Baseline:
        """Spark merely reading with an inferred schema and writing Parquet, with start-up."""
        files = sorted(files)
        measure("cat", *files)  # so that neither side is the one to wait for the disk
        os.sync()
        cost = measure(
            "env",
            "SPARK_LOCAL_IP=127.0.0.1",
            sys.executable,
            "-c",
            _READ_AND_WRITE,
            self.fresh("spark"),
            *files,
        )
        self.fresh("spark")
        show(
            f"Spark reads {sum(file.stat().st_size for file in files) / 1e6:,.1f} MB and writes Parquet", cost
        )
        return Baseline("Spark", cost.seconds)

    def models(self) -> Path:
        """The demo's hospital has its own seed, so its models have seen none of these patients."""
        if not (self.given_models or self.path("models").exists()):
            self.demo(None)
        return self.given_models or self.path("models")

    def demo(self, beside: Baseline | None) -> None:
        self.time(self.fresh("demo"), "demo", beside=beside)
        (self.path("demo") / "models").rename(self.fresh("models"))
        self.fresh("demo")

    def new_site(self, name: str) -> Path:
        shutil.copytree(self.models(), self.fresh(name) / "models")
        return self.path(name)

    def site(self, patients: int) -> Path:
        """A published workspace: the one that `nights` left, or else a new one."""
        if not self.path(name := f"site-{patients}").exists():
            measure(ONCORISK, "--workspace", self.new_site("draft"), "run", self.inputs.hospital(patients))
            self.path("draft").rename(self.path(name))
        return self.path(name)


def each_size(sizes: Sequence[int], unit: str = "patients") -> Iterable[int]:
    for size in sizes:
        print(f"-- {size:,} {unit}", flush=True)
        yield size
