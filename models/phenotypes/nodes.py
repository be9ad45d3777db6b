"""Positive lymph nodes, counted across specimens without counting a summary twice."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain

from oncorisk.models.phenotypes.findings import Label, Mention, Span
from oncorisk.models.phenotypes.note import REACH, Authority, Note
from oncorisk.models.phenotypes.staging import PATTERNS

MOST_NODES = 80
_NUMBER_WORDS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
fifteen sixteen seventeen eighteen nineteen twenty"""
_NUMBERS = {word: value for value, word in enumerate(_NUMBER_WORDS.split())}
_NUMBERS |= {"thirty": 30, "forty": 40, "none": 0, "o": 0, "single": 1, "both": 2}
_ROMAN = {"i": 1, "v": 5, "x": 10}
# How exact a statement is.
UNCOUNTED, WORDED, LISTED, FRACTION, TOTAL = range(5)


def find_nodes(note: Note) -> Iterator[Span]:
    if not note.find(PATTERNS.node_word):
        return
    places = [match.span() for match in note.find(PATTERNS.counted_nodes)]
    places += [match.span() for match in PATTERNS.roman_fraction.finditer(note.text)]
    places += [match.span() for match in note.find(PATTERNS.fraction) if _is_of_nodes(note, match)]
    places += [match.span() for match in note.find(PATTERNS.worded_nodes)]
    places += [match.span() for match in note.find(PATTERNS.verdict) if in_node_specimen(note, match.start())]
    taken = bytearray(len(note.text))
    for start, end in places:
        if not any(taken[start:end]):
            taken[start:end] = b"\1" * (end - start)
            yield Span(start, end, Label.NODES)


def in_node_specimen(note: Note, position: int) -> bool:
    specimen, section = note.specimens.last(position), note.sections.last(position)
    if (
        not specimen
        or position - specimen.start() > 2 * REACH
        or (section and section.start() > specimen.start())
    ):
        return False
    heading = note.text[specimen.start() : specimen.end() + 45]
    return bool(PATTERNS.node_word.search(heading)) and not PATTERNS.breast_specimen.search(
        note.text, specimen.start(), position
    )


def could_be_of_nodes(note: Note, start: int, end: int) -> bool:
    near = PATTERNS.near_nodes.search(note.text, max(start - 120, 0), end + 50)
    return bool(near) or in_node_specimen(note, start)


def _is_of_nodes(note: Note, fraction: re.Match[str]) -> bool:
    start, end = fraction.span()
    before, after = note.before(start, 120), note.after(end, 50)
    if note.text[start - 1 : start].isalpha() or PATTERNS.not_nodes_after.match(after):
        return False
    if PATTERNS.not_nodes_before.search(before[-20:]):
        return False
    if "of" in fraction[0]:
        return bool(
            PATTERNS.node_word.search(after)
            or (PATTERNS.node_word.search(before) and before.rstrip().endswith(("(", ":", "-", "nodes")))
        )
    bracketed = note.text[start - 1 : start] == "("
    if bracketed:
        before = note.text[max(start - 120, 0) : start]
    return bool(
        PATTERNS.node_word.search(before + after[:30])
        or (bracketed and (re.search(r"n[0-3oil]", before[-8:]) or in_node_specimen(note, start)))
    )


def read_nodes(note: Note, span: Span) -> Iterator[Mention]:
    words, before, after = (
        note.text[span.start : span.end],
        note.before(span.start, 80),
        note.after(span.end, 80),
    )
    if not could_be_of_nodes(note, span.start, span.end):
        return
    if counted := _fraction(words):
        positive, examined = counted
        if not positive <= examined <= MOST_NODES or examined == 0:
            return
        if positive == examined and PATTERNS.counts_negatives.match(after):
            positive = 0
        sums_up = PATTERNS.summary_field.search(before) and not in_node_specimen(note, span.start)
        strength = TOTAL if sums_up or PATTERNS.total.search(before[-40:]) else FRACTION
    elif count := PATTERNS.listed_count.search(words):
        if not note.whole_value(PATTERNS.counted_nodes, span) or PATTERNS.none_examined.match(
            note.text, span.end
        ):
            return
        positive, strength = _number(count[1]), TOTAL if PATTERNS.total.search(before[-12:]) else LISTED
    elif PATTERNS.negative.search(words):
        positive, strength = 0, WORDED
    elif PATTERNS.positive.search(words) and note.asserts(span.start, span.end):
        count = PATTERNS.count.search(words)
        if not count and (note.sections.kind(span.start) == "summary" or before.endswith("number of ")):
            return  # the name of a form's field
        positive = _number(count[0]) if count else 1
        strength = UNCOUNTED if not count and PATTERNS.several.search(words) else WORDED
    else:
        return
    sentence = before + words + after
    if (
        strength not in (LISTED, TOTAL)
        and PATTERNS.isolated_cells.search(sentence)
        and "metasta" not in sentence
    ):
        positive = 0
    yield Mention("nodes_positive", positive, (span,), strength)


@lru_cache(maxsize=4096)
def _fraction(words: str) -> tuple[int, int] | None:
    if roman := PATTERNS.roman_fraction.search(words):
        return _roman(roman["positive"]), _roman(roman["examined"])
    fraction = PATTERNS.fraction.search(words)
    return (_number(fraction["positive"]), _number(fraction["examined"])) if fraction else None


def _number(words: str) -> int:
    return (
        int(words) if words.isdigit() else sum(_NUMBERS.get(word, 0) for word in re.findall("[a-z]+", words))
    )


def _roman(numeral: str) -> int:
    values = [_ROMAN[letter] for letter in numeral]
    return sum(
        -value if value < later else value for value, later in zip(values, [*values[1:], 0], strict=True)
    )


def count_positive(note: Note, mentions: Sequence[Mention]) -> tuple[int, Mention]:
    """Add up each section's specimens, and believe the section that found the most."""
    authorities = [note.authority(mention.start) for mention in mentions]
    # An addendum usually adds a finding in one node, so only a correction sets the diagnosis aside.
    floor = max(authorities) if max(authorities) != Authority.ADDENDUM else Authority.DIAGNOSIS
    sections: dict[object, dict[object, list[Mention]]] = defaultdict(lambda: defaultdict(list))
    for mention, authority in zip(mentions, authorities, strict=True):
        if authority >= floor:
            sections[note.sections.last(mention.start)][note.specimens.last(mention.start)].append(mention)
    counts = [_add_up(note, list(specimens.values())) for specimens in sections.values()]
    return max(counts, key=lambda each: (each[0], each[1].strength))


def _add_up(note: Note, specimens: list[list[Mention]]) -> tuple[int, Mention]:
    clearest = max(chain(*specimens), key=lambda each: (each.value, each.strength))
    if clearest.strength == TOTAL:
        return int(clearest.value), clearest
    positive = examined = 0
    for mentions in specimens:
        # "Two of three nodes (2/3)" is one statement; "level I 2/13, level II 1/4" is two.
        fractions = {
            (int(each.value), counted[1])
            for each in mentions
            if each.strength >= FRACTION and (counted := _fraction(note.text[each.start : each.end]))
        }
        # A form counts macrometastases and micrometastases apart.
        listed: dict[bool, int] = defaultdict(int)
        for each in mentions:
            micro = each.strength == LISTED and "micro" in note.text[each.start : each.end]
            listed[micro] = max(listed[micro], int(each.value))
        positive += sum(found for found, _ in fractions) if fractions else sum(listed.values())
        examined += sum(among for _, among in fractions)
    # A fraction outside the node specimens that equals the sum of the others is their summary.
    for each in chain(*specimens):
        counted = _fraction(note.text[each.start : each.end]) if 2 * each.value == positive else None
        if counted and 2 * counted[1] == examined and not in_node_specimen(note, each.start):
            return int(each.value), each
    return max(positive, int(clearest.value)), clearest


def only_micrometastases(note: Note, mentions: Sequence[Mention]) -> bool:
    around = (note.text[max(each.start - 60, 0) : each.end + 60] for each in mentions if each.value)
    return all(
        PATTERNS.micrometastasis.search(words) and not PATTERNS.macrometastasis.search(words)
        for words in around
    )
