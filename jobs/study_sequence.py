"""The cardiac paper's study on a researcher's own long table."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from oncorisk.jobs.cardiac_study import explore, resuming, summary
from oncorisk.jobs.progress import stage
from oncorisk.jobs.study_events import Cohort, dataset
from oncorisk.jobs.study_tables import make_out_folder
from oncorisk.models.cardiac.assessment import shortfalls
from oncorisk.models.cardiac.study.running import Study
from oncorisk.models.contract import Spread
from oncorisk.serving.reports import write_study

_LIMIT = (
    "The labels hold no dates, so there is no split by calendar time and no run of the paper's "
    "outcome-anchored protocol. The figures hold only if each prediction_day was chosen without regard "
    "to the outcome."
)


def study_sequence(
    files: tuple[Path, Path],
    external_files: tuple[Path, Path] | None,
    out: Path,
    *,
    spread: Spread,
    quick: bool = False,
    keep: Collection[str] = (),
    seed: int = 0,
) -> str:
    """Run the study, write its files, and return a summary. Every input is checked before the fitting."""
    training, external = Cohort(*files), Cohort(*external_files) if external_files else None
    data, size = dataset(training, external, keep), len(training.labels)
    rows = np.flatnonzero(~np.isnan(data.follow_up.time[:size]).all(axis=1))
    shortfalls(data, rows)
    make_out_folder(out)

    with resuming(spread, out) as resumed:
        with stage("Cross-validating"):
            study = Study(data, rows, resumed, seed=seed, quick=quick)
        if not quick:
            explore(study)
        risks = None
        if external:
            with stage("Predicting the external patients"):
                risks = study.predict(np.arange(size, len(data)))
        described = (
            f"{training.labels.name} has {size:,} patients, {len(rows):,} with a known outcome. They have "
            f"{len(training.events):,} events before their prediction days."
        )
        notes = training.notes + (external.notes if external else [])
        card = study.card(f"Sequence study of {training.name}", described, [_LIMIT, *notes])
        write_study(card, out, ids=external.labels.ids() if external else None, external=risks)
    return summary(card, out)
