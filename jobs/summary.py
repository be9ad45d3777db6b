"""The words that close a night, and that `status` repeats."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from oncorisk.core.settings import Settings
from oncorisk.jobs.freshness import data_age_days
from oncorisk.jobs.progress import say
from oncorisk.warehouse.sql import Run

if TYPE_CHECKING:
    from oncorisk.warehouse.sql.publishing import Publication


def tell_night(run: Run, publication: "Publication", tasks: Mapping[str, int], settings: Settings) -> None:
    say("")
    for line in (*describe_run(run, settings), *_coverage(run)):
        say(line)
    if publication.published:
        say(f"{describe_tasks(tasks)} New: {publication.new_tasks:,}. Closed: {publication.closed_tasks:,}.")
    else:
        say(
            f"This run is back-dated, so the live worklist, as of {publication.live.as_of}, stays. "
            f"Its scores are in the history, under run {run.run_id}."
        )


def describe_run(run: Run, settings: Settings) -> Iterator[str]:
    summary = run.summary
    yield f"Run {run.run_id}, as of {run.as_of} ({_age(run, settings)})."
    yield f"Cohort: {summary['cohort']:,} of {max(summary['patients'], summary['cohort']):,} patients."
    if 0 < summary["simulated"] < summary["cohort"]:
        yield f"{summary['simulated']:,} of them are simulated. Give real patients their own workspace."
    if run.synthetic:
        yield "SYNTHETIC: some risks come from models trained on simulated patients, and are not for care."
    if later := summary["later_records"]:
        yield f"{later:,} records dated after {run.as_of} were ignored."
    if dangling := summary["dangling_records"]:
        yield f"{dangling:,} records refer to a patient who has not arrived. Each run tries them again."
    yield f"Notes newly tagged: {summary['notes_tagged']:,}. Patients by model and status:"
    for model, statuses in summary["statuses"].items():
        ordered = sorted(statuses.items(), key=lambda each: (each[0] != "scored", -each[1]))
        yield f"  {model:<11} " + ", ".join(f"{count:,} {status}" for status, count in ordered)
    if summary["monitoring"]:
        yield "Models in service:"
        yield from (f"  {line}" for line in summary["monitoring"])


def describe_tasks(tasks: Mapping[str, int]) -> str:
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in tasks.items())
    return f"Open tasks: {sum(tasks.values()):,}" + (f" ({reasons})." if tasks else ".")


def _age(run: Run, settings: Settings) -> str:
    days = data_age_days(run, settings)
    return (
        "a date in the future" if days < 0 else {0: "today", 1: "1 day old"}.get(days, f"{days:,} days old")
    )


def _coverage(run: Run) -> Iterator[str]:
    eligible = {model: count for model, count in run.summary["eligible"].items() if count}
    if eligible:
        yield "Eligible patients who have each input:"
    for model, count in eligible.items():
        inputs = run.summary["inputs"].get(model, {})
        partly = [f"{name} {known:,}" for name, known in inputs.items() if 0 < known < count]
        absent = [name for name, known in inputs.items() if not known]
        groups = [", ".join(partly), f"none has {', '.join(absent)}" if absent else ""]
        rest = "all have the rest" if partly or absent else "all have every input"
        yield f"  {model:<11} of {count:,}: " + "; ".join(filter(None, [*groups, rest]))
