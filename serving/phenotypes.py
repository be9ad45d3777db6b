"""Notes to timeline rows, and the choice of tagger that reads them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from oncorisk.core import storage
from oncorisk.core.concepts import CONCEPTS
from oncorisk.core.errors import UsageError
from oncorisk.core.records import Mode, Origin
from oncorisk.core.schemas import TIMELINE
from oncorisk.features.columns import conformed, with_columns
from oncorisk.features.timelines import in_chart_order
from oncorisk.models.phenotypes.findings import MODEL, Finding, Tagger
from oncorisk.models.phenotypes.rules import RulesTagger, rules_version
from oncorisk.warehouse.registry import Registry

FEATURE_VERSION = 1  # raise it when a tagger's spans would be read differently
CONCEPT_OF = {"size_mm": "tumor_size"}  # every other field is named as its concept is
# What one note says.
FACTS = pa.list_(
    pa.struct([TIMELINE.field(name) for name in ("concept", "value", "unit", "text", "origin", "evidence")])
)


_STOP = re.compile(r"[.;]\s|\n")
_CONTEXT = 100


@dataclass(frozen=True)
class TaggerChoice:
    """Which tagger reads a run's notes. With no checkpoint it is the rules."""

    checkpoint: Path | None = None
    model_version: str = ""
    synthetic: bool = False  # it was trained on simulated notes
    reads_real_notes: bool = True

    @classmethod
    def in_service(cls, models: Path, *, allow_synthetic: bool) -> "TaggerChoice":
        model = Registry(models).serving(MODEL)
        if model is None:
            return cls()
        if model.manifest.feature_version != FEATURE_VERSION:
            raise UsageError(
                f"The tagger {model.version} is for another release. Run `oncorisk train phenotypes`."
            )
        synthetic = model.manifest.synthetic
        return cls(model.folder, model.version, synthetic, allow_synthetic or not synthetic)

    @property
    def version(self) -> str:
        rules = rules_version()
        scope = "" if self.reads_real_notes else " (simulated patients only)"
        return f"{rules}+bert-{self.model_version}{scope}" if self.checkpoint else rules

    def load(self) -> Tagger:
        if self.checkpoint is None:
            return RulesTagger()
        from oncorisk.models.phenotypes.combined import load_combined

        return storage.loaded(self.checkpoint, load_combined)


def phenotype_rows(notes: pa.Table, tagger: Tagger) -> pa.Table:
    """NOTES to TIMELINE rows, in chart order."""
    return as_timeline(notes, read_facts(notes["text"].fill_null("").to_pylist(), tagger))


def read_facts(texts: Sequence[str], tagger: Tagger) -> pa.Array:
    """FACTS for each text."""
    answers = zip(texts, tagger.tag(texts), strict=True)
    return pa.array([[_fact(text, *each) for each in found.items()] for text, found in answers], FACTS)


def as_timeline(notes: pa.Table, facts: pa.Array) -> pa.Table:
    flat = pa.Table.from_struct_array(facts.flatten())
    origins = notes.drop_columns("text").take(pc.list_parent_indices(facts))
    rows = with_columns(origins, **{name: flat[name] for name in flat.column_names})
    return in_chart_order(conformed(rows, TIMELINE, mode=Mode.DONE.value))


def _fact(text: str, field: str, finding: Finding) -> tuple[object, ...]:
    concept = CONCEPT_OF.get(field, field)
    origin = Origin.DERIVED if finding.derived else Origin.TEXT
    evidence = _sentence_around(text, finding)
    if unit := CONCEPTS[concept].unit:
        return concept, float(finding.value), unit, None, origin.value, evidence
    both_sides = field == "laterality" and finding.conflicts
    return concept, None, None, "bilateral" if both_sides else str(finding.value), origin.value, evidence


def _sentence_around(text: str, finding: Finding) -> str:
    before = _STOP.split(text[max(finding.start - _CONTEXT, 0) : finding.start])[-1]
    after = _STOP.split(text[finding.end : finding.end + _CONTEXT], maxsplit=1)[0]
    opening, closing = "…" * (len(before) == _CONTEXT), "…" * (len(after) == _CONTEXT)
    return " ".join(f"{opening}{before}{text[finding.start : finding.end]}{after}{closing}".split())
