"""Erasing one patient from the whole workspace, and keeping her out of later loads."""

from functools import partial

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from oncorisk.core import storage
from oncorisk.core.errors import UsageError
from oncorisk.core.records import RECORDS, Demographics, Domain, Kind
from oncorisk.features.directory import Directory
from oncorisk.features.identity import find_merges
from oncorisk.features.resolve import current_entities
from oncorisk.jobs import phenotypes, timelines
from oncorisk.jobs.engines import Engines
from oncorisk.jobs.progress import say, stage
from oncorisk.jobs.pull import erase_downloads
from oncorisk.jobs.purging import PATIENT_DATA, each_file, purge
from oncorisk.jobs.spreading import Spread, on_spark
from oncorisk.warehouse import history
from oncorisk.warehouse.erasure import names_of
from oncorisk.warehouse.forgotten import Forgotten, Named
from oncorisk.warehouse.locks import append_lock, run_lock
from oncorisk.warehouse.records import DataFile, Records, read_file
from oncorisk.warehouse.registry import MEMBERS, Registered, Registry
from oncorisk.warehouse.sql import Warehouse
from oncorisk.warehouse.sql.audit import operator
from oncorisk.warehouse.workspace import Workspace

_DISTINCTIVE = 8  # an id shorter than this turns up in file names by chance


def forget(
    workspace: Workspace, engines: Engines, patient_id: str, *, source: str | None, confirmed: bool
) -> None:
    """Her records go last, since they alone give her other ids. So it can be run again if it stops."""
    spread, registry = on_spark(engines), Registry(workspace.models)
    with run_lock(workspace), append_lock(workspace):
        records = Records(workspace)
        source = _source_of(workspace, spread, records, patient_id, source)
        ids, names = _her_ids_and_names(records, source, patient_id)
        _say_what_goes(source, ids, _models_holding(registry, source, ids))
        if not confirmed:
            raise UsageError("Nothing was erased. This cannot be undone; pass --yes to go ahead.")
        erase_downloads(workspace)  # refuses while a pull is running
        Forgotten.of(workspace, source).add(Named.PATIENT, names)
        erased = erase(workspace, engines, source, ids)
    say(
        f"Erased {erased:,} record versions. Later loads will leave her out. "
        "Your own extracts, and backups made earlier, still hold her: see docs/operations.md."
    )


def erase(workspace: Workspace, engines: Engines, source: str, ids: set[str]) -> int:
    """The caller holds the run and append locks, and has listed these ids as forgotten."""
    registry = Registry(workspace.models)
    models = _models_holding(registry, source, ids)
    with stage("Erasing scores, tasks, caches and models"):
        _erase_derived(workspace, engines, source, ids)
        for model in models:
            registry.delete(model)
    erased = _erase_records(on_spark(engines), Records(workspace), Forgotten.of(workspace, source), ids)
    _erase_remnants(workspace)
    with Warehouse.open(workspace) as warehouse:
        warehouse.audit(operator(), "forget", f"{erased} record versions, {len(models)} models")
    return erased


def _source_of(
    workspace: Workspace, spread: Spread, records: Records, patient_id: str, named: str | None
) -> str:
    files = [file for kind in PATIENT_DATA for file in records.files(kind)]
    sources = set().union(*each_file(spread, partial(_sources_in, patient_id), files))
    if not sources or (named and named not in sources):  # an earlier try may have got as far as her records
        every = pc.unique(records.read(Kind.RECEIPT, ["source"])["source"]).to_pylist()
        sources = {
            s for s in every if Forgotten.of(workspace, s).lists(Named.PATIENT, pa.array([patient_id]))[0]
        }
    if named:
        sources &= {named}
    if not sources:
        where = f"source {named}" if named else "this workspace"
        raise UsageError(f"No patient in {where} has that id. Give the `patient_id` that `export` shows.")
    if len(sources) > 1:
        raise UsageError(
            f"That id is a patient in each of {', '.join(sorted(sources))}. Say which with --source."
        )
    return sources.pop()


def _sources_in(patient_id: str, file: DataFile) -> set[str]:
    rows = read_file(file, ["source", "subject"] if file.kind == Kind.FACT else ["source", "domain", "id"])
    is_her = (pc.field("domain") == Domain.PATIENT.value) & (pc.field("id") == patient_id)
    hers = rows.filter(pc.field("subject") == patient_id if file.kind == Kind.FACT else is_her)
    return set(pc.unique(hers["source"]).to_pylist())


def _her_ids_and_names(records: Records, source: str, patient_id: str) -> tuple[set[str], set[str]]:
    """The ids that current links merge with this one, and all their aliases that nobody else has."""
    versions = _related(records, source, patient_id)
    current = current_entities(versions, {}) if len(versions) else None
    merges = find_merges(Directory(ds.dataset(current))).to_pylist() if current else []
    survivor = next((merge["survivor"] for merge in merges if merge["id"] == patient_id), patient_id)
    ids = {patient_id, survivor, *(merge["id"] for merge in merges if merge["survivor"] == survivor)}
    is_her = pc.field("id").isin(list(ids))
    aliases = set(pc.list_flatten(versions.filter(is_her)["aliases"]).to_pylist())
    if current:
        taken = current.filter(
            ~is_her & pc.field("name").isin([f"{source}\x1f{alias}" for alias in aliases] or [""])
        )
        aliases -= {name.partition("\x1f")[2] for name in taken["name"].to_pylist()}
    return ids, {name for each in ids for name in names_of(each, list(aliases))}


def _related(records: Records, source: str, patient_id: str) -> pa.Table:
    """The Patient versions that names and links lead to from hers. Others' never gather in memory."""
    known, found = set[str](), names_of(patient_id, None)
    while found - known:
        known |= found
        parts = [_naming(known, source, file) for file in records.files(Kind.ENTITY)]
        found = {name for _, names in parts for name in names}
    return pa.concat_tables([RECORDS.empty_table(), *(rows for rows, _ in parts)])


def _naming(known: set[str], source: str, file: DataFile) -> tuple[pa.Table, set[str]]:
    """This file's Patient versions that have or link to one of these names, and all the names in them."""
    # A merged-away record is often deleted afterwards, and its last link still says whose it was.
    live = (
        (pc.field("source") == source) & (pc.field("domain") == Domain.PATIENT.value) & ~pc.field("removed")
    )
    rows, chosen, found = read_file(file).filter(live), [], set()
    for at, (identity, aliases, detail) in enumerate(
        zip(*(rows[name].to_pylist() for name in ("id", "aliases", "detail")), strict=True)
    ):
        names = names_of(identity, aliases)
        if detail and '"replace' in detail:
            person = msgspec.json.decode(detail, type=Demographics)
            names.update(person.replaced_by, person.replaces)
        if not known.isdisjoint(names):
            chosen.append(at)
            found |= names
    return rows.take(pa.array(chosen, pa.int64())), found


def _models_holding(registry: Registry, source: str, ids: set[str]) -> list[Registered]:
    models = [registry.get(name, version) for name in registry.names() for version in registry.versions(name)]
    hers = (pc.field("source") == source) & pc.field("patient_id").isin(list(ids))
    return [
        model
        for model in models
        if (model.folder / MEMBERS).exists()
        and len(storage.read_parquet(model.folder / MEMBERS).filter(hers))
    ]


def _say_what_goes(source: str, ids: set[str], models: list[Registered]) -> None:
    merged = f", under the {len(ids)} ids that are merged as hers" if len(ids) > 1 else ""
    say(f"To erase from source {source}{merged}: every record version, note, score and task.")
    for model in models:
        say(f"To delete, because it holds her data: the {model.name} model {model.version}. Train it again.")


def _erase_derived(workspace: Workspace, engines: Engines, source: str, ids: set[str]) -> None:
    engines.scratch  # noqa: B018  Taking a scratch folder wipes those that killed commands left.
    with Warehouse.open(workspace) as warehouse:
        warehouse.erase(source, ids)
    history.erase(workspace, source, ids)
    phenotypes.erase(workspace, source, ids)
    timelines.erase(workspace)
    Registry(workspace.models).remove_unfinished()
    storage.remove(workspace.root / "studies" / "cardiac" / "unfinished-study")


def _erase_remnants(workspace: Workspace) -> None:
    """A bucket with versioning keeps what was deleted, and any bucket keeps an upload that was cut short."""
    if root := storage.on_s3(workspace.root):
        with stage("Erasing earlier versions in the bucket"):
            for folder in ("tables", "scratch", "models", "studies"):
                (root / folder).remove_remnants()


def _erase_records(spread: Spread, records: Records, forgotten: Forgotten, ids: set[str]) -> int:
    loaded = records.read(Kind.RECEIPT, ["file"])["file"].to_pylist()
    named = frozenset(file for file in loaded for each in ids if len(each) >= _DISTINCTIVE and each in file)
    files = [file for kind in Kind for file in records.files(kind)]
    with records.appending() as appender:
        result = purge(spread, forgotten, appender, files, named_after_her=named)
        if result.replaced:
            records.commit(
                [new for each in result.replaced.values() for new in each], replacing=result.replaced
            )
    records.vacuum()
    return result.records
