"""The amenorrhea paper's study on a researcher's own table."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from threadpoolctl import threadpool_limits

from oncorisk.core.errors import UsageError
from oncorisk.jobs.coefficient_files import read_coefficients, write_coefficients
from oncorisk.jobs.progress import stage
from oncorisk.jobs.study_engine import study_spread
from oncorisk.jobs.study_lasso_inputs import Choices, Reading
from oncorisk.jobs.study_tables import StudyTable, make_out_folder
from oncorisk.models.amenorrhea.imputer import Distance
from oncorisk.models.amenorrhea.report import describe
from oncorisk.models.amenorrhea.study import PAPER, SELECTED, Plan, Study, run_study
from oncorisk.models.evaluation.card import EXTERNAL, Card
from oncorisk.serving.reports import write_study

_CELLS_WORTH_RAY = 300_000  # a smaller study ends about as soon as Ray would have started


def study_lasso(
    path: Path,
    choices: Choices,
    out: Path,
    *,
    external: Path | None = None,
    compare: Sequence[Path] = (),
    distance: str | None = None,
    seed: int = 0,
) -> str:
    """Run the study, write its files, and return a summary. Every input is checked before the fitting."""
    reading = Reading(StudyTable(path, [choices.outcome]), choices)
    data, outcome = reading.data, reading.outcome
    other = StudyTable(external, [outcome, *(each.name for each in data.features)]) if external else None
    unseen = reading.external(other) if other else None
    published = [read_coefficients(each, data.features) for each in compare]
    if len({each.name for each in published}) < len(published):
        raise UsageError("Two --compare files have the same name, which is their model's name; rename one")
    make_out_folder(out)

    plan = Plan(seed, Distance(distance) if distance else None, published)
    # The matrix products are too small to gain from threads.
    with threadpool_limits(1), study_spread() as on_ray, stage("Imputing, fitting and validating"):
        study = run_study(data, plan, on_ray if data.values.size >= _CELLS_WORTH_RAY else map)
    risks = study.predict(unseen.values) if unseen else {}
    card = describe(study, outcome, external=(unseen, risks) if unseen else None)
    card = replace(card, limits=[*reading.notes, *card.limits])

    by_model = {(outcome, name): risk for name, risk in risks.items()}
    write_study(card, out, ids=other.ids() if other else None, external=by_model or None)
    _write_models(study, out / "coefficients")
    return _summary(card, out)


def _write_models(study: Study, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for earlier in folder.glob("panel_[0-9].csv"):
        earlier.unlink()
    for name, model in {PAPER: study.development.paper.linear, **study.panels}.items():
        write_coefficients(folder / f"{name}.csv", model, study.data.features)


def _summary(card: Card, out: Path) -> str:
    results = card.results
    lines = [
        card.data,
        f"The paper's selection kept: {', '.join(results['selected_features']) or 'nothing'}.",
        f"{SELECTED} ({results['served']}): {card.headline}.",
    ]
    if means := (results["leave_one_site_out"] or {}).get("mean_auc"):
        shown = ", ".join(f"{name} {means[name]:.3f}" for name in (SELECTED, PAPER, "mean_imputation"))
        lines.append(f"Mean leave-one-site-out AUC: {shown}.")
    lines += [
        f"External AUC of {each.model}: {each.auc:.3f} (95% CI {each.auc_low:.3f} to {each.auc_high:.3f})."
        for each in card.evaluations
        if each.design == EXTERNAL and each.model in (SELECTED, PAPER)
    ]
    return "\n".join([*lines, f"Report: {out / 'report.html'}"])
