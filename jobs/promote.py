"""Putting a model into service, after comparing it with the one there on the same patients."""

from functools import partial

import pyarrow as pa

from oncorisk.core import storage
from oncorisk.core.errors import InputError
from oncorisk.jobs.engines import Engines
from oncorisk.jobs.examples import collect
from oncorisk.jobs.progress import say, stage
from oncorisk.serving import hindsight
from oncorisk.serving.catalog import TRAINABLE, usable
from oncorisk.warehouse.registry import Registered, Registry
from oncorisk.warehouse.sql import Warehouse
from oncorisk.warehouse.sql.audit import operator
from oncorisk.warehouse.workspace import Workspace


def promote(workspace: Workspace, engines: Engines, candidate: Registered, *, force: bool) -> None:
    """The caller holds the run lock."""
    registry = Registry(workspace.models)
    current = registry.serving(candidate.name)
    if current and current.version == candidate.version:
        say(f"{candidate.name} {candidate.version} is already in service.")
        return
    if candidate.name in TRAINABLE:
        usable(candidate)
    objection = _objection(workspace, engines, current, candidate) if current else None
    if objection and not force:
        raise InputError(
            f"{candidate.name} {candidate.version} was not promoted: {objection}. --force promotes it anyway."
        )
    registry.promote(candidate)
    record_change(workspace, "promote", candidate)


def record_change(workspace: Workspace, action: str, model: Registered) -> None:
    with Warehouse.open(workspace) as warehouse:
        warehouse.audit(operator(), action, f"{model.name} {model.version}")
    say(f"{model.name} {model.version} is in service from the next run.")


def _objection(
    workspace: Workspace, engines: Engines, current: Registered, candidate: Registered
) -> str | None:
    say(f"In service: {current.manifest.headline}\nNew:        {candidate.manifest.headline}")
    if candidate.name not in TRAINABLE:
        return "a tagger enters service when it is trained, if it is no worse than the rules"
    if candidate.manifest.synthetic and not current.manifest.synthetic:
        return "it was trained on simulated patients, and the one in service on real ones"
    if current.manifest.feature_version != candidate.manifest.feature_version:
        return None  # the one in service can no longer score
    entry = TRAINABLE[candidate.name]
    past = collect(workspace, engines, partial(hindsight.past_inputs, entry))
    comparisons = []
    if len(past):
        pool = engines.ray.spread
        with stage("Comparing"):
            comparisons = list(hindsight.compare(entry, *pool(partial(_results, past), [current, candidate])))
    if not comparisons:
        return "too few patients here have a known outcome to compare the two"
    say("On the same patients. A model looks better than it is on those that it was trained on.")
    for comparison in comparisons:
        say(f"  {comparison.words}")
    return "it is worse than the one in service" if any(each.worse for each in comparisons) else None


def _results(past: pa.Table, model: Registered) -> pa.Table:
    entry = TRAINABLE[model.name]
    return hindsight.results(entry, storage.loaded(model.folder, entry.code.load), past)
