"""Scoring one posted Bundle in memory, by the nightly job's own functions."""

from datetime import date, datetime
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from oncorisk.core.codes import CodeMap
from oncorisk.core.errors import InputError
from oncorisk.core.records import Kind
from oncorisk.features.cut import Administrations, cut_charts, earliest, first_administrations
from oncorisk.features.resolve import resolve
from oncorisk.ingest.fhir import decode_bytes, is_one_page
from oncorisk.models.phenotypes.findings import Tagger
from oncorisk.serving.catalog import TRAINABLE, usable
from oncorisk.serving.phenotypes import TaggerChoice, phenotype_rows
from oncorisk.serving.scoring import Scorer, finish, prepare
from oncorisk.warehouse.registry import Registry
from oncorisk.warehouse.workspace import Workspace

_SOURCE = "default"
_RUN_ID = "posted"


class BundleScorer:
    """Stores nothing. It follows promotions and changes to the site's codes without a restart."""

    def __init__(self, workspace: Workspace, *, allow_synthetic: bool = False) -> None:
        self._workspace, self._allow_synthetic = workspace, allow_synthetic
        self._scorer = lru_cache(1)(self._load_scorer)
        self._tagger = lru_cache(2)(TaggerChoice.load)

    def score(
        self, body: bytes, as_of: date | None = None, administrations: Administrations | None = None
    ) -> tuple[pa.Table, pa.Table]:
        """RISK_SCORES and TASKS. `administrations` is the live run's, from its summary."""
        settings = self._workspace.settings
        zone = settings.timezone
        built = resolve(_decoded(body), CodeMap.load(self._workspace.local_codes), zone)
        as_of = as_of or built.calendar.newest_day(datetime.now(zone).date())
        timeline = pa.concat_tables(
            [built.timeline, phenotype_rows(built.notes, self._tagger_for(built.patients))]
        )
        # A Bundle names no source, so it is taken to come from a feed like the site's own.
        site = [{_SOURCE: since} for since in (administrations or {}).values()]
        charts = cut_charts(
            built.patients, timeline, as_of, zone, earliest(first_administrations(timeline, zone), *site)
        )
        registry = Registry(self._workspace.models)
        versions = tuple((name, model.version) for name in TRAINABLE if (model := registry.serving(name)))
        return finish(prepare(charts, settings), self._scorer(versions), settings, _RUN_ID, as_of)

    def _load_scorer(self, versions: tuple[tuple[str, str], ...]) -> Scorer:
        registry = Registry(self._workspace.models)
        return Scorer(
            {name: usable(registry.get(name, version)) for name, version in versions}, self._allow_synthetic
        )

    def _tagger_for(self, patients: pa.Table) -> Tagger:
        choice = TaggerChoice.in_service(self._workspace.models, allow_synthetic=self._allow_synthetic)
        may_read = choice.reads_real_notes or all(patients["simulated"].to_pylist())
        return self._tagger(choice if may_read else TaggerChoice())


def _decoded(body: bytes) -> pa.Table:
    """A risk from part of a chart would pass for one from all of it, so a bad record refuses the whole."""
    if is_one_page(body):
        raise InputError("This Bundle is one page of several. Send all their entries in one, with no `link`.")
    records = decode_bytes(body, source=_SOURCE)
    for bad in records.filter(pc.field("kind") == Kind.QUARANTINE.value).slice(0, 1).to_pylist():
        raise InputError(f"Entry {bad['entry']} on line {bad['line']} cannot be read: {bad['text']}")
    return records
