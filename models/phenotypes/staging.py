"""TNM categories and the stage group: as stated, or derived by the AJCC's anatomic tables."""

import math
from collections.abc import Iterator

from oncorisk.models.phenotypes import tumour
from oncorisk.models.phenotypes.findings import Label, Mention, Span
from oncorisk.models.phenotypes.note import Note
from oncorisk.models.phenotypes.patterns import Patterns
from oncorisk.models.phenotypes.scanning import Scanner

PATTERNS = Patterns("staging")
# From least to most advanced. N1mi is told apart only for the stage, and is reported as N1.
ORDER = {
    "t": ("TX", "T0", "Tis", "T1", "T2", "T3", "T4"),
    "n": ("NX", "N0", "N1mi", "N1", "N2", "N3"),
    "m": ("MX", "M0", "M1"),
    "stage": ("0", "I", "II", "III", "IV"),
}
_MISREAD = {"o": "0", "i": "1", "l": "1", "x": "X"}
_GROUPS = {
    "T0": {"N1mi": "I", "N1": "II"},
    "Tis": {"N0": "0"},
    "T1": {"N0": "I", "N1mi": "I", "N1": "II"},
    "T2": {"N0": "II", "N1mi": "II", "N1": "II"},
    "T3": {"N0": "II", "N1mi": "III", "N1": "III"},
}


def find_stages(note: Note) -> Iterator[Span]:
    places = [match.span() for match in note.find(PATTERNS.tnm)]
    places += [match.span() for match in Scanner(note.cased).find(PATTERNS.prefixed)]
    places += [match.span("value") for match in note.find(PATTERNS.after_its_name)]
    for match in note.find(PATTERNS.group):
        before, after = note.before(match.start()), note.after(match.end())
        if PATTERNS.stage_is_named.search(before + match[0]) or tumour.PATTERNS.tumour_word.search(
            before + after
        ):
            places.append(match.span())
    covered = 0
    for start, end in sorted(places, key=lambda place: (place[0], -place[1])):
        if start >= covered:
            yield Span(start, end, Label.STAGE)
            covered = end


def read_stage(note: Note, span: Span) -> Iterator[Mention]:
    """Strength 1 is a pathologic category, 0 a clinical one, -1 one that was not assessed."""
    words, before = note.text[span.start : span.end], note.before(span.start, 40)
    words = words.replace("category", "stage")
    categories = list(PATTERNS.category.finditer(words))
    if not note.asserts(span.start, span.end) and not words.startswith(("p", "yp")):
        return
    for category in categories:
        field, digit = category["field"], category["value"]
        value = field.upper() + _MISREAD.get(digit, digit)
        if value == "N1" and (category["part"] or note.text.startswith(("(mi", " (mi", " mi"), span.end)):
            value = "N1mi"
        if value in ORDER[field]:
            clinical = words.startswith(("c", "yc")) or before.rstrip(": ").endswith("clinical stage")
            yield Mention(field, value, (span,), -1 if digit == "x" else 0 if clinical else 1)
    group = None if categories else PATTERNS.group_value.search(words.rpartition(")")[2])
    if (
        group
        and tumour.PATTERNS.tumour_follows.match(note.after(span.end))
        and not PATTERNS.other_stage_before.search(before)
    ):
        numeral = group[1]
        index = 4 if numeral == "iv" else int(numeral) if numeral in "0234" else len(numeral)
        yield Mention("stage", ORDER["stage"][index], (span,), 0 if "clinical" in before[-12:] else 1)


def t_of_size(millimetres: float, *, above: bool = False) -> str:
    if above:
        millimetres = math.nextafter(millimetres, math.inf)
    return "T1" if millimetres <= 20 else "T2" if millimetres <= 50 else "T3"


def n_of_count(positive: int, *, only_micrometastases: bool) -> str:
    if positive and only_micrometastases:
        return "N1mi"
    return "N0" if positive == 0 else "N1" if positive <= 3 else "N2" if positive <= 9 else "N3"


def stage_of(t: object, n: object, m: object) -> str | None:
    """The anatomic stage. Distant disease is taken to be absent unless it is stated, as registries do."""
    if m == "M1":
        return "IV"
    if t == "T4" or n in ("N2", "N3"):
        return "III"
    return _GROUPS.get(str(t), {}).get(str(n), "0" if t == "Tis" and n in (None, "NX") else None)
