"""A patient's facts, arranged as her page tells them."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date, datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

import pyarrow as pa

from oncorisk.core.concepts import CONCEPTS, HEART_DISEASES
from oncorisk.features.facts import TOOK_PLACE
from oncorisk.features.tumour import TRUST
from oncorisk.warehouse.sql.facts import unpack_facts

DIAGNOSES = ("breast_cancer", "breast_cancer_in_situ")
MILESTONES = (*DIAGNOSES, "lumpectomy", "mastectomy", "metastasis", *HEART_DISEASES, "death")
THERAPIES = (
    *("anthracycline", "cyclophosphamide", "taxane", "platinum", "methotrexate", "fluorouracil"),
    *("her2_therapy", "radiation", "endocrine_therapy", "gnrh_agonist"),
)
MEASURES = (
    *("lvef", "troponin", "nt_probnp", "bnp", "sbp", "ldl", "hba1c", "egfr", "hemoglobin", "bmi"),
    *("amh", "fsh", "estradiol"),
)
_PHENOTYPES = (
    *("laterality", "histology", "grade", "stage", "t", "n", "m", "er", "pr", "her2"),
    *("tumor_size", "nodes_positive"),
)
_CONDITIONS = tuple(name for name, each in CONCEPTS.items() if each.group == "conditions")
_SHOWN = frozenset((*MILESTONES, *THERAPIES, *MEASURES, *_PHENOTYPES, *_CONDITIONS, "cardiac_imaging"))


class Entry(NamedTuple):
    day: date | None
    end: date | None
    value: float | None
    text: str | None
    took_place: bool  # rather than only ordered or planned
    origin: str
    evidence: str | None


class Finding(NamedTuple):
    value: str | float
    entry: Entry  # from the most trusted source that says so
    quote: Entry | None  # the newest note that says so


@dataclass(frozen=True)
class Story:
    entries: dict[str, list[Entry]]  # by concept, oldest first

    @classmethod
    def unpack(cls, packed: bytes | None, zone: ZoneInfo) -> "Story":
        facts, entries = unpack_facts(packed), defaultdict(list)
        times = [facts[name].view(pa.int64()).to_pylist() for name in ("time", "end")]
        rest = [
            facts[name].to_pylist() for name in ("concept", "value", "text", "mode", "origin", "evidence")
        ]
        for time, end, concept, value, text, mode, origin, evidence in zip(*times, *rest, strict=True):
            if concept in _SHOWN:
                entry = Entry(
                    _day(time, zone), _day(end, zone), value, text, mode in TOOK_PLACE, origin, evidence
                )
                entries[concept].append(entry)
        return cls(
            {name: sorted(each, key=lambda entry: entry.day or date.min) for name, each in entries.items()}
        )

    def dated(self, concept: str) -> list[Entry]:
        return [each for each in self.entries.get(concept, ()) if each.day]

    def happened(self, concept: str) -> list[Entry]:
        return [each for each in self.dated(concept) if each.took_place]

    def measured(self, concept: str) -> list[Entry]:
        return [each for each in self.happened(concept) if each.value is not None]

    def therapies(self) -> dict[str, list[Entry]]:
        """What was given of each therapy, or failing that what was ordered."""
        return {name: found for name in THERAPIES if (found := self.happened(name) or self.dated(name))}

    def conditions(self) -> dict[str, Entry]:
        found = (
            (name, [each for each in self.entries.get(name, ()) if each.took_place]) for name in _CONDITIONS
        )
        return {name: entries[0] for name, entries in found if entries}

    def tumour(self) -> dict[str, list[Finding]]:
        """Every value of each phenotype, the most trusted first, so that conflicts show."""
        return {name: found for name in _PHENOTYPES if (found := self._findings(name))}

    def _findings(self, concept: str) -> list[Finding]:
        by_value = defaultdict(list)
        for each in self.entries.get(concept, ()):
            value = each.text if CONCEPTS[concept].values else each.value
            if value is not None:
                by_value[value].append(each)
        findings = [
            Finding(
                value, min(saying, key=_trust), next((each for each in saying[::-1] if each.evidence), None)
            )
            for value, saying in by_value.items()
        ]
        return sorted(findings, key=lambda finding: _trust(finding.entry))


def _trust(entry: Entry) -> int:
    return TRUST[entry.origin]


def _day(microseconds: int | None, zone: ZoneInfo) -> date | None:
    if microseconds is None:
        return None
    try:
        return datetime.fromtimestamp(microseconds // 1_000_000, zone).date()
    except (OverflowError, ValueError):  # charts write "never" as year 1 or 9999
        return None
