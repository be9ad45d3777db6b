"""The pipeline stage that reads the cohort's new notes.

The cache holds one file per shard, so a worker reads and writes only its own. When the number of shards
changes, the rows are dealt out again once.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from hashlib import blake2b
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oncorisk.core import storage
from oncorisk.features.columns import joined, patient_key, split_by
from oncorisk.jobs import shards
from oncorisk.jobs.engines import Engines
from oncorisk.models.phenotypes.findings import Tagger
from oncorisk.models.phenotypes.rules import RulesTagger, rules_version
from oncorisk.serving.phenotypes import FACTS, TaggerChoice, as_timeline, read_facts
from oncorisk.warehouse.workspace import Workspace, require_format

FORMAT_VERSION = 1
CACHE = pa.schema(
    [
        ("source", pa.string()),
        ("patient_id", pa.string()),
        ("tagger", pa.string()),
        ("text_hash", pa.string()),
        ("facts", FACTS),
    ]
)
_NOTES_AT_ONCE = 2000


@dataclass(frozen=True)
class Tagged:
    notes: int
    newly_tagged: int


def choose_tagger(
    workspace: Workspace, *, models: Path | None = None, allow_synthetic: bool = False
) -> TaggerChoice:
    return TaggerChoice.in_service(
        storage.locate(models or workspace.models), allow_synthetic=allow_synthetic
    )


def tag_notes(
    workspace: Workspace, engines: Engines, folders: Sequence[Path], choice: TaggerChoice
) -> Tagged:
    """Write phenotypes.parquet in each shard. `folders[i]` is share i of `split_by` on `patient_id`."""
    from oncorisk.jobs.spark import map_on

    pairs = list(zip(folders, _cache_files(workspace, engines, len(folders)), strict=True))
    # Spark finishes every shard that needs no trained tagger, so that a quiet night never starts Ray.
    results = map_on(engines.spark, partial(_tag_shard, choice, None), pairs)
    if waiting := [pair for pair, result in zip(pairs, results, strict=True) if result is None]:
        shared = replace(choice, checkpoint=choice.checkpoint and engines.shared(choice.checkpoint))
        results += engines.pool(shared.load, partial(_tag_shard, choice), waiting)
    done = [result for result in results if result]
    return Tagged(sum(each.notes for each in done), sum(each.newly_tagged for each in done))


def erase(workspace: Workspace, source: str, patient_ids: Iterable[str]) -> None:
    folder, ids = workspace.table("phenotypes"), pa.array(list(patient_ids), pa.string())
    remove_drafts(workspace)
    for file in list(folder.glob("*.parquet")):
        cached = _read(file)
        hers = pc.and_(pc.equal(cached["source"], source), pc.is_in(cached["patient_id"], ids))
        if pc.any(hers).as_py():
            _replace(file, cached.filter(pc.invert(hers)))


def _tag_shard(choice: TaggerChoice, trained: Tagger | None, pair: tuple[Path, Path]) -> Tagged | None:
    """None when the shard has notes for the trained tagger, and it was not given."""
    shard, cache_file = pair
    notes = shards.read(shard, "notes")
    for_trained = _for_trained_tagger(choice, notes, shard)
    versions = [rules_version(), choice.version]
    texts = notes["text"].fill_null("")
    wanted = notes.select(["source", "patient_id"])
    wanted = wanted.append_column("tagger", pa.array(versions).take(for_trained.astype(np.int8)))
    hashes = [blake2b(text.as_buffer(), digest_size=16).hexdigest() for text in texts]
    wanted = wanted.append_column("text_hash", pa.array(hashes, pa.string()))
    cached = _read(cache_file) if cache_file.exists() else CACHE.empty_table()
    is_new = pc.invert(pc.is_in(_key(wanted), _key(cached))).to_numpy()
    if trained is None and (is_new & for_trained).any():
        return None
    if is_new.any():
        parts = [cached.filter(pc.is_in(cached["tagger"], pa.array(versions)))]
        for tagger, chosen in ((RulesTagger(), ~for_trained), (trained or RulesTagger(), for_trained)):
            rows = np.flatnonzero(is_new & chosen)
            for start in range(0, len(rows), _NOTES_AT_ONCE):
                some = rows[start : start + _NOTES_AT_ONCE]
                parts.append(
                    wanted.take(some).append_column("facts", read_facts(texts.take(some).to_pylist(), tagger))
                )
        cached = pa.concat_tables(part.cast(CACHE) for part in parts)
        _replace(cache_file, cached)
    facts = cached["facts"].take(pc.index_in(_key(wanted), _key(cached))).combine_chunks()
    shards.write(shard, "phenotypes", as_timeline(notes, facts))
    return Tagged(len(notes), int(is_new.sum()))


def _for_trained_tagger(choice: TaggerChoice, notes: pa.Table, shard: Path) -> np.ndarray:
    if choice.checkpoint is None or choice.reads_real_notes:
        return np.full(len(notes), choice.checkpoint is not None)
    simulated = shards.read(shard, "patients").filter(pc.field("simulated"))
    return pc.is_in(patient_key(notes), patient_key(simulated)).to_numpy()


def _key(table: pa.Table) -> pa.ChunkedArray:
    return joined(patient_key(table), table["tagger"], table["text_hash"])


def _cache_files(workspace: Workspace, engines: Engines, count: int) -> list[Path]:
    folder = workspace.table("phenotypes")
    marker = folder / "format.json"
    if not marker.exists():
        storage.write_whole(marker, json.dumps({"format_version": FORMAT_VERSION}))
    require_format("The phenotype cache", json.loads(marker.read_text())["format_version"], FORMAT_VERSION)
    files = [folder / f"{number}-of-{count}.parquet" for number in range(count)]
    present = sorted(folder.glob("*.parquet"))
    if files and (stale := set(present) - set(files)):
        dealt = engines.spark.parallelize(present, len(present)).flatMap(partial(_deal, count))
        dealt.groupByKey(count).foreach(lambda share: _replace(files[share[0]], pa.concat_tables(share[1])))
        for file in stale:
            file.unlink()
    return files


def _deal(count: int, file: Path) -> Iterator[tuple[int, pa.Table]]:
    return split_by(_read(file), "patient_id", count)


def _read(file: Path) -> pa.Table:
    return storage.read_parquet(file).cast(CACHE)


def _replace(file: Path, table: pa.Table) -> None:
    # An export holds no run lock, so a night that starts beside it may take its draft for an abandoned one.
    try:
        storage.write_parquet(file, table, durable=True)
    except FileNotFoundError:
        storage.write_parquet(file, table, durable=True)


def remove_drafts(workspace: Workspace) -> None:
    """What killed workers were writing. The caller holds the run lock."""
    for draft in workspace.table("phenotypes").glob("*.draft"):
        draft.unlink(missing_ok=True)
