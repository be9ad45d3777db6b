"""`train phenotypes`: a tagger from the site's own notes, put into service only if it matches the rules."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from hashlib import blake2b
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from oncorisk.core import storage
from oncorisk.core.records import Origin
from oncorisk.core.settings.phenotypes import PhenotypeSettings
from oncorisk.jobs import shards, timelines
from oncorisk.jobs.engines import Engines
from oncorisk.jobs.progress import say, stage
from oncorisk.jobs.spark import map_on
from oncorisk.models.phenotypes.findings import FIELDS, MODEL, Value
from oncorisk.models.phenotypes.note import could_hold_phenotype
from oncorisk.models.phenotypes.recipe import site
from oncorisk.models.phenotypes.recipe.site import Case, Validation
from oncorisk.serving.phenotypes import CONCEPT_OF, FEATURE_VERSION
from oncorisk.warehouse.registry import Manifest, Registered, Registry
from oncorisk.warehouse.scratch import subfolder
from oncorisk.warehouse.workspace import Workspace

# Her first notes hold her pathology; later ones mostly repeat it.
_NOTES_PER_PATIENT = 10
_FIELD_OF = {CONCEPT_OF.get(field, field): field for field in FIELDS}


def train(workspace: Workspace, engines: Engines) -> Registered:
    cases, synthetic = _sample(workspace, engines)
    training, held_out = site.split(cases)
    work = partial(
        _train, workspace.settings.phenotypes, workspace.settings.engines.cores, training, held_out
    )
    return _register(workspace, engines, work, f"Training a tagger on {len(training):,} patients", synthetic)


def adopt(workspace: Workspace, engines: Engines, checkpoint: str) -> Registered:
    """Register a tagger that was made elsewhere. It faces the same check."""
    from oncorisk.models.phenotypes.checkpoints import locate

    source = engines.shared(locate(checkpoint).resolve())
    cases, synthetic = _sample(workspace, engines)
    return _register(workspace, engines, partial(_copy, source, cases), "Validating the tagger", synthetic)


def _register(
    workspace: Workspace, engines: Engines, work: Callable[[Path], Validation], label: str, synthetic: bool
) -> Registered:
    registry = Registry(workspace.models)
    with registry.draft(MODEL) as folder:
        with stage(label), subfolder(engines.scratch) as shared:
            (validation,) = engines.spread(partial(_fill, work), [shared])
            storage.copy_tree(shared, folder, link=True)
        validation.save(folder)
        model = registry.register(MODEL, folder, Manifest(FEATURE_VERSION, synthetic, validation.headline))
    say(f"{MODEL} {model.version}{' (simulated notes)' if synthetic else ''}: {validation.headline}.")
    if validation.objection:
        say(f"It is registered but not in service, because {validation.objection}.")
    else:
        registry.promote(model)
        say("It is in service.")
    return model


def _fill(work: Callable[[Path], Validation], shared: Path) -> Validation:
    with storage.filling(shared) as folder:
        return work(folder)


def _train(
    settings: PhenotypeSettings, cores: int, training: Sequence[Case], held_out: Sequence[Case], folder: Path
) -> Validation:
    import torch

    from oncorisk.models.phenotypes.bert import BertTagger

    # This is the only task, so it can have every core. Ray keeps the process for later tasks of one core.
    threads = torch.get_num_threads()
    torch.set_num_threads(cores)
    try:
        site.train_tagger(training, folder, **settings.model_dump(exclude={"patients"}))
        return site.validate(BertTagger.load(folder), held_out)
    finally:
        torch.set_num_threads(threads)


def _copy(source: Path, cases: Sequence[Case], folder: Path) -> Validation:
    from oncorisk.models.phenotypes.bert import BertTagger

    tagger = storage.loaded(source, BertTagger.load)
    tagger.checkpoint.save(folder)
    return site.validate(tagger, cases)


def _sample(workspace: Workspace, engines: Engines) -> tuple[list[Case], bool]:
    """A bounded sample of patients, and whether any of them is simulated."""
    folders = timelines.build(workspace, engines).shards
    share = -(-workspace.settings.phenotypes.patients // max(len(folders), 1))
    samples = map_on(engines.spark, partial(_sample_shard, share), folders)
    return [case for cases, _ in samples for case in cases], any(simulated for _, simulated in samples)


def _sample_shard(most: int, shard: Path) -> tuple[list[Case], bool]:
    texts: dict[tuple[str, str], list[str]] = defaultdict(list)
    for note in (
        shards.read(shard, "notes").sort_by("time").select(["source", "patient_id", "text"]).to_pylist()
    ):
        patient = note["source"], note["patient_id"]
        if len(texts.get(patient, ())) < _NOTES_PER_PATIENT and could_hold_phenotype(note["text"] or ""):
            texts[patient].append(note["text"])
    chosen = sorted(texts, key=lambda patient: blake2b(repr(patient).encode()).digest())[:most]
    structured = _structured_values(shards.read(shard, "timeline"))
    simulated = shards.read(shard, "patients").filter(pc.field("simulated")).to_pylist()
    cases = [Case("/".join(patient), texts[patient], structured.get(patient, {})) for patient in chosen]
    return cases, not {(row["source"], row["patient_id"]) for row in simulated}.isdisjoint(chosen)


def _structured_values(timeline: pa.Table) -> dict[tuple[str, str], dict[str, Value]]:
    """Only what her chart is unanimous on can be a label."""
    facts = timeline.filter(
        pc.field("concept").isin(list(_FIELD_OF))
        & pc.field("origin").isin([Origin.REGISTRY.value, Origin.STRUCTURED.value])
    )
    seen: dict[tuple[str, str, str], set[Value]] = defaultdict(set)
    for fact in facts.to_pylist():
        field = _FIELD_OF[fact["concept"]]
        value = fact["value"] if field in ("size_mm", "nodes_positive") else fact["text"]
        if value is not None and value not in ("TX", "NX", "MX", "bilateral"):
            seen[fact["source"], fact["patient_id"], field].add(int(value) if field == "grade" else value)
    values: dict[tuple[str, str], dict[str, Value]] = defaultdict(dict)
    for (source, patient_id, field), distinct in seen.items():
        if len(distinct) == 1:
            (values[source, patient_id][field],) = distinct
    return values
