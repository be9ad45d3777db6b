"""The tagger that needs no training."""

import hashlib
from collections.abc import Sequence
from functools import cache
from itertools import chain
from pathlib import Path

from oncorisk.models.phenotypes import nodes, receptors, staging, tumour
from oncorisk.models.phenotypes.findings import Phenotypes, Span
from oncorisk.models.phenotypes.note import Note, could_hold_phenotype
from oncorisk.models.phenotypes.reading import read_phenotypes

_FINDERS = (
    tumour.find_sides,
    tumour.find_types,
    tumour.find_grades,
    tumour.find_sizes,
    staging.find_stages,
    nodes.find_nodes,
    receptors.find_receptors,
)
# Each step runs on this many notes in turn, while its code and patterns are in the processor's cache.
_TOGETHER = 48


class RulesTagger:
    def tag(self, texts: Sequence[str]) -> list[Phenotypes]:
        worth_reading = [text for text in dict.fromkeys(texts) if could_hold_phenotype(text)]
        answers: dict[str, Phenotypes] = {}
        for start in range(0, len(worth_reading), _TOGETHER):
            some = worth_reading[start : start + _TOGETHER]
            answers.update(zip(some, _tag(list(map(Note, some))), strict=True))
        return [answers.get(text, {}) for text in texts]


def find_spans(note: Note) -> list[Span]:
    return [span for find in _FINDERS for span in find(note)]


def _tag(notes: list[Note]) -> list[Phenotypes]:
    found = [[list(find(note)) for note in notes] for find in _FINDERS]
    return [read_phenotypes(note, chain(*spans)) for note, *spans in zip(notes, *found, strict=True)]


@cache
def rules_version() -> str:
    """A digest of the patterns and the code that reads by them, so that an edit retires cached answers."""
    package = Path(__file__).parent
    sources = sorted([*package.glob("*.py"), *package.glob("patterns/*.toml")])
    return "rules-" + hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:12]
