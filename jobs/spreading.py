"""Running the stages of `ingest` and `forget` on Spark, or in this process."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from oncorisk.jobs.engines import Engines

# Runs a stage, given its label, its function and its tasks.
Spread = Callable[[str, Callable[[Any], Any], Sequence[Any]], Iterable[Any]]


def in_this_process(label: str, function: Callable[[Any], Any], tasks: Sequence[Any]) -> list[Any]:
    return list(map(function, tasks))


@dataclass(frozen=True)
class OnSpark:
    """A stage of one task takes less than scheduling it, and so runs here unless it is named in `always`."""

    engines: "Engines"
    always: str = ""
    quietly: bool = False

    def __call__(self, label: str, function: Callable[[Any], Any], tasks: Sequence[Any]) -> list[Any]:
        from oncorisk.jobs.progress import stage  # workers import this module, and need neither
        from oncorisk.jobs.spark import map_on

        if not self.sends(label, tasks):
            return in_this_process(label, function, tasks)
        spark = self.engines.spark
        with nullcontext() if self.quietly else stage(label):
            return map_on(spark, function, tasks)

    def sends(self, label: str, tasks: Sequence[Any]) -> bool:
        return len(tasks) > (0 if label and label == self.always else 1)


def quietly_on_spark(engines: "Engines") -> Spread:
    """For the small stages of a stream's batch, which would bury its one line in theirs."""
    return OnSpark(engines, quietly=True)


def on_spark(engines: "Engines", *, always: str = "") -> Spread:
    return OnSpark(engines, always)
