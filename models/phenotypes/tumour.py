"""The tumour's side, type, grade and size: where the rules look for them, and what the words mean."""

import re
from collections.abc import Iterator
from functools import lru_cache

from oncorisk.models.phenotypes.findings import Label, Mention, Span
from oncorisk.models.phenotypes.note import REACH, Authority, Note
from oncorisk.models.phenotypes.patterns import Patterns

PATTERNS = Patterns("tumour")
LARGEST_TUMOUR_MM = 300
# Mentions of a cancer that give no type. They still tell that there is one, and on which side.
UNTYPED, IN_SITU = "untyped", "in_situ"
_GRADE_WORDS = {"low": 1, "intermediate": 2, "high": 3}


def find_sides(note: Note) -> Iterator[Span]:
    places = {match.span() for match in note.find(PATTERNS.side)}
    places |= {match.span("side") for match in note.find(PATTERNS.side_after_its_noun)}
    return (Span(*place, Label.LATERALITY) for place in places)


def read_side(note: Note, span: Span) -> Iterator[Mention]:
    """Strength 2 is said of the cancer, 1 of a breast, 0 of an axilla."""
    if side := PATTERNS.side_value.search(note.text, span.start, span.end):
        before, after = note.before(span.start, 40), note.after(span.end, 50)
        of_cancer = PATTERNS.side_of_cancer_before.search(before) or PATTERNS.side_of_cancer_after.match(
            after
        )
        if PATTERNS.side_is_named.search(before) or (of_cancer and note.asserts(span.start, span.end)):
            strength = 2
        else:
            strength = 0 if PATTERNS.side_of_axilla.match(after) or "axilla" in before[-12:] else 1
        yield Mention("laterality", str(side.lastgroup), (span,), strength)


def find_types(note: Note) -> Iterator[Span]:
    return (Span(*match.span(), Label.HISTOLOGY) for match in note.find(PATTERNS.histology))


def read_type(note: Note, span: Span) -> Iterator[Mention]:
    if not note.asserts(span.start, span.end):
        return
    words, before = note.text[span.start : span.end], note.before(span.start, 60)
    types = _types_named(words)
    invasive = bool(PATTERNS.is_invasive.search(words)) and not before.endswith(("non-", "non "))
    is_field = " type" in words[:17]  # "Histologic type: ductal" describes whatever was last named
    if not invasive and (
        IN_SITU in types
        or PATTERNS.in_situ_after.match(note.text, span.end)
        or PATTERNS.in_situ_before.search(before)
        or (is_field and note.subjects.kind(span.start - 1) == IN_SITU)
    ):
        yield Mention(IN_SITU, "Tis", (span,))
        return
    is_field = is_field or bool(PATTERNS.names_its_field.search(before))
    if not (is_field or PATTERNS.names_a_cancer.search(words + note.after(span.end, 20))):
        return
    if named := _one_type(types):
        strength = 2 if invasive or is_field else 1
        yield Mention(
            "histology", named, (span,), 0 if PATTERNS.metastasis_before.search(before) else strength
        )
    elif invasive and "mammary" in types:
        # Registries code an invasive mammary carcinoma that is given no other type as ductal.
        yield Mention("histology", "ductal", (span,), -1)
    elif PATTERNS.tumour_word.search(words):
        yield Mention(UNTYPED, "invasive" if invasive else "cancer", (span,))


@lru_cache(maxsize=4096)
def _types_named(words: str) -> frozenset[str]:
    return _types_in(PATTERNS.features.sub("", words)) - {"mammary"} or _types_in(words)


def _types_in(words: str) -> frozenset[str]:
    return frozenset(str(each.lastgroup) for each in PATTERNS.type_value.finditer(words))


def _one_type(types: frozenset[str]) -> str | None:
    if "mixed" in types or {"ductal", "lobular"} <= types:
        return "mixed"
    order = ("metaplastic", "lobular", "mucinous", "medullary", "ductal", "other")
    return next((each for each in order if each in types), None)


def find_grades(note: Note) -> Iterator[Span]:
    for match in note.find(PATTERNS.grade):
        start, end = match.span()
        before = note.before(start)
        of_tumour = bool(PATTERNS.tumour_word.search(before + note.after(end)))
        if match[0].startswith("g") and not match[0].startswith(("gr", "gl")):
            # "G2" is also a cassette and a second pregnancy.
            of_tumour = of_tumour and note.authority(start) > Authority.BACKGROUND
        elif not of_tumour:
            of_tumour = bool(PATTERNS.grade_is_named.search(before[-50:] + match[0])) or _follows_tumour(
                note, start
            )
        if of_tumour:
            yield Span(start, end, Label.GRADE)


def _follows_tumour(note: Note, position: int, reach: int = REACH) -> bool:
    subject = note.subjects.last(position)
    return subject is not None and subject.lastgroup == "tumour" and position - subject.end() < reach


def read_grade(note: Note, span: Span) -> Iterator[Mention]:
    """Strength 2 is a stated grade, 1 a Nottingham sum, 0 a word such as "poorly"."""
    stated = note.whole_value(PATTERNS.grade, span)
    if not stated:
        return
    words, before, after = stated[0], note.before(stated.start(), 50), note.after(stated.end())
    span = Span(*stated.span(), span.label)
    of_in_situ = note.subjects.kind(span.start) == IN_SITU and not PATTERNS.is_invasive.search(after[:25])
    if (
        of_in_situ
        or not PATTERNS.tumour_follows.match(after)
        or PATTERNS.in_situ_follows.match(after)
        or PATTERNS.other_grade_before.search(before)
        or not note.asserts(span.start, span.end)
    ):
        return
    if graded := _grade_in(words):
        yield Mention("grade", graded[0], (span,), graded[1])


@lru_cache(maxsize=4096)
def _grade_in(words: str) -> tuple[int, int] | None:
    """The grade, and its strength."""
    if (points := _nottingham_points(words)) is not None:
        return 1 if points <= 5 else 2 if points <= 7 else 3, 1
    if digits := PATTERNS.grade_digit.findall(re.sub(r"\(.*\)", "", words)):
        return int(digits[0]) if digits[0] in ("2", "3") else len(digits[0]), 2
    word = PATTERNS.grade_word.search(words)
    return (_GRADE_WORDS[str(word.lastgroup)], 0) if word else None


def _nottingham_points(words: str) -> int | None:
    if three := PATTERNS.sum_of_three.search(words):
        return sum(map(int, three.groups()))
    if len(components := PATTERNS.component.findall(words)) == 3:
        return sum(map(int, components))
    total = PATTERNS.total.search(words)
    return int(total[total.lastindex or 0]) if total else None


def find_sizes(note: Note) -> Iterator[Span]:
    for start, end in possible_sizes(note):
        before, after = note.before(start), note.after(end, 80)
        follows = _follows_tumour(
            note, start, REACH if PATTERNS.size_alone.search(before) else len(before) + 1
        )
        if follows or (PATTERNS.tumour_after.match(after) and "metasta" not in after[:40]):
            yield Span(start, end, Label.SIZE)


def possible_sizes(note: Note) -> Iterator[tuple[int, int]]:
    return (match.span() for match in note.find(PATTERNS.measurement) if _could_be_size(note, *match.span()))


def _could_be_size(note: Note, start: int, end: int) -> bool:
    """Not a distance, and not plainly the size of something else."""
    before, after = note.before(start), note.after(end, 80)
    if PATTERNS.not_a_size_after.match(after) or PATTERNS.not_a_size_before.search(before[-70:]):
        return False
    return _follows_tumour(note, start) or bool(PATTERNS.could_be_tumour.search(before + after))


def read_size(note: Note, span: Span) -> Iterator[Mention]:
    """Strength 1 is the size of a cancer, 0 that of a mass or lesion."""
    measurement = note.whole_value(PATTERNS.measurement, span)
    if not measurement or not _could_be_size(note, *measurement.span()):
        return
    before = note.before(measurement.start())
    # The unit may be in a form's label. Three lengths with no unit at all are in centimetres.
    unit = measurement[0] if "m" in measurement[0] else before[-6:]
    longest = max(float(each.replace(",", ".")) for each in PATTERNS.number.findall(measurement[0]))
    size = round(longest * (1 if "mm" in unit or "milli" in unit else 10), 1)
    if 0 < size <= LARGEST_TUMOUR_MM:
        of_cancer = PATTERNS.size_is_named.search(
            before + note.after(span.end, 60)
        ) or PATTERNS.size_alone.search(before)
        yield Mention("size_mm", size, (span,), 1 if of_cancer else 0)
