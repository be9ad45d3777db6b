"""The manifold paper's study on a researcher's own table."""

from dataclasses import replace
from pathlib import Path

from oncorisk.core.errors import TooFewEventsError
from oncorisk.jobs.progress import say, stage
from oncorisk.jobs.study_predict import Yardstick, horizon_years
from oncorisk.jobs.study_survival import Columns, SurvivalTable, read_external, read_training
from oncorisk.jobs.study_tables import make_out_folder
from oncorisk.models.contract import Spread
from oncorisk.models.evaluation.card import EXTERNAL, Card
from oncorisk.models.prognosis.card import evaluations, study_card
from oncorisk.models.prognosis.study import Study, run_study, shortfall
from oncorisk.serving.reports import write_study


def study_manifold(
    path: Path, columns: Columns, horizon: float, out: Path, external_path: Path | None, *, spread: Spread
) -> Card:
    training = read_training(path, columns, horizon)
    external = read_external(external_path, columns, training) if external_path else None
    if reason := shortfall(training.cohort):
        raise TooFewEventsError(f"{path.name} is not enough. {reason}")
    years = horizon_years(columns.time, horizon)
    yardstick = Yardstick.fitting(training.table, years)
    published = [yardstick(each.table) for each in (training, external) if each and yardstick]
    make_out_folder(out)
    with stage("Fitting and cross-validating"):
        others = external.everyone.values if external else None
        study = run_study(training.cohort, spread=spread, seed=0, external=others)
    if published:
        study.held_out["predict"] = published[0][training.followed]
        if external:
            study.external["predict"] = published[1]
    with stage("Writing the report"):
        card = _card(study, columns, years and 12 * years, training, external)
        risks = {(columns.event, model): risk for model, risk in study.external.items()}
        write_study(card, out, ids=external.table.ids() if external else None, external=risks)
    say(f"Report: {out / 'report.html'}")
    return card


def _card(
    study: Study,
    columns: Columns,
    months: float | None,
    training: SurvivalTable,
    external: SurvivalTable | None,
) -> Card:
    limits = ["The table does not say when treatment began. If that was after the landmark, it is flattered."]
    if "predict" in study.held_out:
        limits.append(Yardstick.LIMIT)
    if external and (
        absent := [str(name) for name, cells in external.features.items() if cells.isna().all()]
    ):
        limits.append(f"{external.table.name} lacks {', '.join(absent)}, estimated there from the rest.")
    card = study_card(
        study,
        title=f"Manifold study of {training.table.name}",
        intended_use=f"Research: how well these predictors foretell {columns.event} by {columns.time} "
        f"{study.cohort.horizon:g}, and how similar patients did with and without {columns.treatment}.",
        source=f"{training.table.name} has {len(training.table):,} rows; "
        f"{(~training.followed).sum():,} have no follow-up and are left out.",
        outcome=columns.event,
        months=months,
        time_label=columns.time,
        limits=limits,
    )
    if external is None:
        return card
    risks = {model: risk[external.followed] for model, risk in study.external.items()}
    validated = evaluations(external.cohort, risks, outcome=columns.event, months=months, design=EXTERNAL)
    if not validated:
        say(f"{external.table.name} is scored but not evaluated: it lacks deaths or survivors.")
    return replace(card, evaluations=[*card.evaluations, *validated])
