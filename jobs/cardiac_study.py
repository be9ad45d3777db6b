"""The cardiac paper's study on the workspace, and the steps that it shares with `study sequence`."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from threadpoolctl import threadpool_limits

from oncorisk.core import storage
from oncorisk.core.errors import TooFewEventsError
from oncorisk.jobs.progress import say, stage
from oncorisk.models.cardiac.card import described
from oncorisk.models.cardiac.dataset import Dataset, in_order
from oncorisk.models.cardiac.study.resuming import resumable
from oncorisk.models.cardiac.study.running import Study
from oncorisk.models.contract import Spread
from oncorisk.models.evaluation.card import Card
from oncorisk.serving.reports import write_study

if TYPE_CHECKING:
    import pyarrow as pa

    from oncorisk.jobs.engines import Engines
    from oncorisk.warehouse.workspace import Workspace


def run(workspace: "Workspace", engines: "Engines") -> None:
    from oncorisk.features import cardiac
    from oncorisk.jobs import timelines
    from oncorisk.jobs.examples import collect_each

    built = timelines.build(workspace, engines)
    builders = {"landmarks": cardiac.examples, "anchored": cardiac.anchored_examples}
    tables = collect_each(engines, built, built.cut(workspace), builders)
    out = workspace.root / "studies" / "cardiac"
    with storage.filling(out) as local:
        card = study_examples(tables["landmarks"], tables["anchored"], local, engines.spread)
    say(summary(card, out))


def study_examples(landmarks: "pa.Table", anchored: "pa.Table", out: Path, spread: Spread) -> Card:
    if not len(landmarks):
        raise TooFewEventsError("No woman with a dated invasive breast cancer has any follow-up to study.")
    landmarks = in_order(landmarks)
    data = Dataset.read(landmarks)
    with resuming(spread, out) as resumed:
        with stage("Cross-validating"):
            study = Study(data, np.arange(len(data)), resumed, seed=0)
        explore(study)
        with stage("Leaving out the notes"):
            study.leave_out_notes()
        with stage("Splitting by calendar time"):
            study.split_by_calendar(landmarks["time"].to_numpy())
        with stage("Repeating the paper's protocol"):
            study.measure_optimism(Dataset.read(anchored, binary=True), landmarks["paper_cohort"].to_numpy())
        card = study.card("Cardiac study (LSTM-D)", described(data), [])
        write_study(card, out, simulated=any(landmarks["simulated"].to_pylist()))
    return card


def explore(study: Study) -> None:
    with stage("Varying the observation window"):
        study.vary_windows()
    with stage("Shuffling each variable"):
        study.rank_variables()


@contextmanager
def resuming(spread: Spread, out: Path) -> Iterator[Spread]:
    """Finished fits wait beside the report until it is written, and are then removed."""
    folder = out / "unfinished-study"
    # The driver's own products are small, and more threads would only take cores from the workers.
    with threadpool_limits(1):
        yield resumable(
            spread, folder, lambda done, total: say(f"Resuming: {done} of {total} fits are done.")
        )
    shutil.rmtree(folder)


def summary(card: Card, out: Path) -> str:
    horizon = card.results["horizon_months"]
    lines = [
        f"{each.outcome}{f' at {horizon} months' if horizon else ''}, {each.model}, {each.design}: "
        f"AUC {each.auc:.3f} (95% CI {each.auc_low:.3f} to {each.auc_high:.3f}), calibration slope "
        + ("undefined" if each.calibration_slope is None else f"{each.calibration_slope:.2f}")
        for each in card.evaluations
        if each.model in ("selected", "lstm_d") and each.horizon_months == horizon
    ]
    refusals = [f"{name} would not be served. {why}" for name, why in card.results["not_served"].items()]
    return "\n".join([*lines, *refusals, f"Report: {out / 'report.html'}"])
