"""What a workspace holds and how fresh it is."""

import json
from collections.abc import Iterator
from datetime import timedelta

from oncorisk.core.errors import InputError
from oncorisk.core.settings import Settings
from oncorisk.jobs import freshness
from oncorisk.jobs.freshness import Facts
from oncorisk.jobs.summary import describe_run, describe_tasks
from oncorisk.warehouse.locks import reading_lock
from oncorisk.warehouse.records import Records
from oncorisk.warehouse.registry import Registry
from oncorisk.warehouse.sql import Run, Warehouse
from oncorisk.warehouse.workspace import Workspace


def status(workspace: Workspace, *, as_json: bool, check: bool) -> None:
    with Warehouse.open(workspace) as warehouse:
        run, tasks = warehouse.latest_run(), warehouse.task_counts()
    with reading_lock(workspace):
        records = Records(workspace)
        loads = freshness.of_records(records, run)
    registry = Registry(workspace.models)
    facts: Facts = {
        "workspace": str(workspace.root),
        "stale": list(freshness.reasons_stale(run, workspace.settings)),
        "records_version": records.version,
        "unscored_records": loads["unscored_seconds"] is not None,
        "records": loads,
        "streams": freshness.of_streams(workspace),
        "pulls": list(freshness.of_pulls(workspace)),
        "run": run and _of_run(run, workspace.settings),
        "open_tasks": tasks,
        "models": {
            name: {"version": model.version, "synthetic": model.manifest.synthetic}
            for name in registry.names()
            if (model := registry.serving(name))
        },
    }
    if as_json:
        print(json.dumps(facts, default=lambda time: time.isoformat()))
    else:
        print(*_describe(facts, run, workspace.settings), sep="\n")
    if check and facts["stale"]:
        raise InputError(" ".join(["The worklist is stale.", *facts["stale"]]))


def _of_run(run: Run, settings: Settings) -> Facts:
    return {
        "run_id": run.run_id,
        "as_of": run.as_of,
        "data_age_days": freshness.data_age_days(run, settings),
        "finished": run.finished,
        "hours_since_run": round((freshness.seconds_since(run.finished) or 0) / 3600, 2),
        "seconds_since_scored": freshness.seconds_since(freshness.last_scored(run)),
        "synthetic": run.synthetic,
    } | {name: value for name, value in run.summary.items() if name not in ("gates", "administrations")}


def _describe(facts: Facts, run: Run | None, settings: Settings) -> Iterator[str]:
    yield f"Workspace: {facts['workspace']}"
    if facts["records_version"] is None:
        yield "No records yet. Load some with `oncorisk run PATH`, or try `oncorisk demo`."
    if run:
        yield from (*describe_run(run, settings), describe_tasks(facts["open_tasks"]))
        yield from (f"Stale: {reason}" for reason in facts["stale"])
    if facts["unscored_records"]:
        count, seconds = facts["records"]["unscored"], facts["records"]["unscored_seconds"]
        yield f"Records not scored yet: {count:,}, for {timedelta(seconds=seconds)}. Run `oncorisk score`."
    for name, model in facts["models"].items():
        yield f"In service: {name} {model['version']}{' (synthetic)' if model['synthetic'] else ''}"
    for stream in facts["streams"]:
        state = "running" if stream["running"] else "stopped" if stream["stopped"] else "not responding"
        yield f"Stream from {stream['feed']}: {state}{_lag(stream)}."
        if stream["running"] and stream["scoring_refused"]:
            yield f"It is not scoring. {stream['scoring_refused']}"
    for pull in facts["pulls"]:
        yield f"Pull for {pull['source']}: {'unfinished' if pull['unfinished'] else 'done'}{_lag(pull)}."


def _lag(feed: Facts) -> str:
    seconds = feed["behind_seconds"]
    return "" if seconds is None else f", {timedelta(seconds=max(seconds, 0))} behind"
