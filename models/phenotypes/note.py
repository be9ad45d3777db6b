"""A note made ready for reading: its sentences, sections and specimens, and what it only seems to say."""

import re
from bisect import bisect_left, bisect_right
from enum import IntEnum
from functools import cached_property
from itertools import pairwise

from oncorisk.models.phenotypes.findings import Span
from oncorisk.models.phenotypes.patterns import Patterns
from oncorisk.models.phenotypes.scanning import Scanner

PATTERNS = Patterns("note")
REACH = 200  # how far context is sought, so that a note with no punctuation still costs linear time
_BLANKED = b"~"
# One character for one, so that offsets also hold in the original. \1 is an empty box and \2 a ticked one.
_PLAIN = str.maketrans("≥≤×–—−‐éÉ’☐□○☒☑■✓✔\u00a0\t\r", "><x----eE'\1\1\1\2\2\2\2\2   ")
_LOWER_CASE = re.compile(r" {0,8}[a-z]{2}")
_FULL_LINE = 40


class Authority(IntEnum):
    BACKGROUND = 0  # the history, the gross description, a frozen section
    DIAGNOSIS = 1
    ADDENDUM = 2
    CORRECTION = 3


_AUTHORITY = {"background": Authority.BACKGROUND, "addendum": Authority.ADDENDUM}


class Markers:
    """The matches of a pattern, each of which holds until the next."""

    def __init__(self, matches: list[re.Match[str]]) -> None:
        self.matches = matches
        self._starts = [match.start() for match in matches]

    def last(self, position: int) -> re.Match[str] | None:
        index = bisect_right(self._starts, position)
        return self.matches[index - 1] if index else None

    def next(self, position: int) -> re.Match[str] | None:
        index = bisect_right(self._starts, position)
        return self.matches[index] if index < len(self.matches) else None

    def kind(self, position: int) -> str | None:
        match = self.last(position)
        return match.lastgroup if match else None


def could_hold_phenotype(text: str) -> bool:
    lower = text.lower()
    return bool(
        PATTERNS.relevant.search(lower) and (len(text) < 2 * REACH or PATTERNS.breast_hint.search(lower))
    )


class Note:
    """`text` is the original in lower-case ASCII, with the words that assert nothing blanked out."""

    def __init__(self, original: str) -> None:
        self.cased = original.translate(_PLAIN).encode("ascii", "replace").decode()
        self.text = self.cased.lower()
        # Lower case after a stop shows a broken line: a new line where there are any, or else a full stop.
        self._line_end = None if self.text == self.cased else "\n" if "\n" in original else "."
        self._clear_boxes()
        self.text = PATTERNS.stop.sub(self._join_broken_line, self.text)
        self.text = Scanner(self.text).masked(PATTERNS.ignored, _BLANKED)
        self.find = Scanner(self.text).find
        self._stops = [-1, *map(re.Match.start, PATTERNS.stop.finditer(self.text)), len(self.text)]

    def _clear_boxes(self) -> None:
        """Leave only the options that were ticked."""
        if "__" in self.text and PATTERNS.ticked.search(self.text):
            self.text = PATTERNS.blank.sub(_erase, self.text)
        self.text = PATTERNS.ticked.sub(_erase, PATTERNS.unticked.sub(_erase, self.text))

    def _join_broken_line(self, stop: re.Match[str]) -> str:
        start, end = stop.span()
        if stop[0] in ";!":
            return stop[0]
        if stop[0] == self._line_end and _LOWER_CASE.match(self.cased, end):
            # A short line was ended on purpose.
            is_short = stop[0] == "\n" and (
                start < _FULL_LINE or "\n" in self.cased[start - _FULL_LINE : start]
            )
            if not is_short:
                return " "
        last_word = self.text[max(start - 12, 0) : start].rstrip(" ")
        return (
            " "
            if PATTERNS.unfinished.search(last_word) or PATTERNS.runs_on.match(self.text, end)
            else stop[0]
        )

    def sentence(self, position: int) -> tuple[int, int]:
        index = bisect_left(self._stops, position)
        return max(self._stops[index - 1] + 1, position - REACH), min(self._stops[index], position + REACH)

    def sentences(self) -> list[tuple[int, int]]:
        """The start and end of each, without the blanks around it."""
        bounds = []
        for stop, next_stop in pairwise(self._stops):
            words = self.text[stop + 1 : next_stop]
            if trimmed := words.strip(" ~-"):
                start = stop + 1 + words.index(trimmed[0])
                bounds.append((start, start + len(trimmed)))
        return bounds

    def before(self, position: int, reach: int = REACH) -> str:
        """The sentence up to a position."""
        start = self._stops[bisect_left(self._stops, position) - 1] + 1
        return self.text[start if start > position - reach else position - reach : position]

    def after(self, position: int, reach: int = REACH) -> str:
        end = self._stops[bisect_left(self._stops, position)]
        return self.text[position : end if end < position + reach else position + reach]

    def whole_value(self, pattern: re.Pattern[str], span: Span) -> re.Match[str] | None:
        """The match that a span overlaps. A trained tagger often marks only part of "2.4 x 1.1 cm"."""
        exact = pattern.match(self.text, span.start)
        if exact and exact.end() == span.end and not self.before(span.start, 3).rstrip().endswith("x"):
            return exact
        near = pattern.finditer(self.text, max(span.start - 40, 0), span.end + REACH)
        return next((each for each in near if each.start() < span.end and each.end() > span.start), None)

    def asserts(self, start: int, end: int) -> bool:
        """Whether the words are neither denied nor in doubt."""
        return not (
            PATTERNS.negated_before.search(self.before(start, 70))
            or PATTERNS.negated_after.match(self.after(end))
        )

    def authority(self, position: int) -> Authority:
        if PATTERNS.correction.search(self.before(position)):
            return Authority.CORRECTION
        return _AUTHORITY.get(self.sections.kind(position) or "", Authority.DIAGNOSIS)

    def is_about_breast(self, position: int) -> bool:
        """False where the nearest tumour or specimen named is another organ's."""
        if "other" not in self._organ_kinds:
            return True
        if self._topic_kinds == {"other"}:
            return False
        start, end = self.sentence(position)
        last, following = self._organs.last(position), self._organs.next(position)
        here = [organ for organ in (last, following) if organ and organ.end() > start and organ.start() < end]
        if here:
            nearest = min(here, key=lambda organ: max(organ.start() - position, position - organ.end()))
            return nearest.lastgroup != "other"
        topic = self._topics.last(position) or self._topics.next(position)
        # An ovary removed at the same operation is the topic only until the next specimen.
        specimen = self.specimens.last(position)
        return (
            topic is None or topic.lastgroup != "other" or bool(specimen and specimen.start() > topic.end())
        )

    @cached_property
    def is_needle_biopsy(self) -> bool:
        return bool(PATTERNS.needle.search(self.text)) and not self.is_resection

    @cached_property
    def is_resection(self) -> bool:
        return bool(PATTERNS.resection.search(self.text))

    @cached_property
    def sections(self) -> Markers:
        headings: list[re.Match[str]] = []
        for heading in self.find(PATTERNS.section):
            same_kind = headings and headings[-1].lastgroup == heading.lastgroup
            if not (same_kind and "(cont" in self.text[heading.end() : heading.end() + 8]):
                headings.append(heading)
        return Markers(headings)

    @cached_property
    def specimens(self) -> Markers:
        return Markers(self.find(PATTERNS.specimen))

    @cached_property
    def subjects(self) -> Markers:
        return Markers([each for each in self.find(PATTERNS.subject) if each.lastgroup != "aside"])

    @cached_property
    def _organs(self) -> Markers:
        return Markers(self.find(PATTERNS.organ))

    @cached_property
    def _organ_kinds(self) -> set[str | None]:
        return {organ.lastgroup for organ in self._organs.matches}

    @cached_property
    def _topic_kinds(self) -> set[str | None]:
        return {topic.lastgroup for topic in self._topics.matches}

    @cached_property
    def _topics(self) -> Markers:
        """The organs that stay the topic beyond their own sentence, which a past illness does not."""
        return Markers(
            [
                organ
                for organ in self._organs.matches
                if organ.lastgroup != "former_breast" and "history" not in self.before(organ.start(), 40)
            ]
        )


def _erase(match: re.Match[str]) -> str:
    return " " * len(match[0])
