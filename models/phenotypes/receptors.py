"""ER, PR and HER2: pairing each name with its result."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from oncorisk.models.phenotypes.findings import Label, Mention, Span
from oncorisk.models.phenotypes.note import REACH, Note
from oncorisk.models.phenotypes.patterns import Patterns

PATTERNS = Patterns("receptors")
EQUIVOCAL = "equivocal"
_FIELDS = {"all": ("er", "pr", "her2"), "fish": ("her2",)}
_LONGEST_LIST = 8


class _Name(NamedTuple):
    span: Span
    kind: str


class _Result(NamedTuple):
    span: Span
    form: str  # word, score, percent, allred or ratio
    value: str


def find_receptors(note: Note) -> Iterator[Span]:
    searched = 0
    for name in note.find(PATTERNS.name):
        yield Span(*name.span(), Label.RECEPTOR)
        if name.end() + REACH > searched:
            start, end = max(name.start() - 60, searched), name.end() + 2 * REACH
            searched = max(note.sentence(min(end, len(note.text)))[1], end)
            for pattern in (PATTERNS.status, PATTERNS.sign):
                yield from (Span(*each.span(), Label.STATUS) for each in note.find(pattern, start, searched))


def read_receptors(note: Note, spans: Sequence[Span]) -> Iterator[Mention]:
    lists = _lists_of_names(note, [span for span in spans if span.label == Label.RECEPTOR])
    statuses = [span for span in spans if span.label == Label.STATUS and not _is_key(note, span)]
    starts = [status.start for status in statuses]
    spent = 0  # the end of the last result that an earlier name took
    for names, later in zip(lists, [*lists[1:], None], strict=False):
        index = bisect_left(starts, names[0].span.start)
        leading = statuses[index - 1] if index and starts[index - 1] >= spent else None
        reach = min(later[0].span.start if later else len(note.text), names[-1].span.end + REACH)
        if end := PATTERNS.no_result.search(note.text, names[-1].span.end, reach):
            reach = end.start()
            if leading and _leads(note, leading, names[0]) == "weakly" and reach - names[-1].span.end < 4:
                leading = None  # "Positive HER2 cases are those…"
        trailing = statuses[bisect_left(starts, names[-1].span.end) : bisect_left(starts, reach)]
        if trailing and later and _leads(note, trailing[-1], later[0]) == "strongly":
            trailing.pop()
        for sharing, results in _share_out(note, names, leading, trailing):
            for field in sorted(
                {field for name in sharing for field in _FIELDS.get(name.kind, (name.kind,))}
            ):
                if mention := _read_result(note, field, sharing, results):
                    spent = max(spent, mention.end)
                    yield mention


def _lists_of_names(note: Note, spans: Sequence[Span]) -> list[list[_Name]]:
    """Receptors that are named together, as in "ER and PR"."""
    lists: list[list[_Name]] = []
    her2_named, read_to = False, 0
    for span in spans:
        # A tagger's span may hold several names, or stop short of the word that completes one.
        for match in PATTERNS.name.finditer(note.text, max(span.start, read_to), span.end + 20):
            name = _Name(Span(*match.span(), span.label), str(match.lastgroup))
            her2_named |= name.kind == "her2"
            if match.start() >= span.end or (name.kind == "fish" and not her2_named):
                continue
            # A comma before "and" ends a clause, unless it ends a list of three.
            new_clause = lists and len(lists[-1]) == 1 and ", and" in note.text[read_to : match.start()]
            if (
                lists
                and not new_clause
                and len(lists[-1]) < _LONGEST_LIST
                and PATTERNS.joined.fullmatch(note.text, read_to, match.start())
            ):
                lists[-1].append(name)
            else:
                lists.append([name])
            read_to = match.end()
    return lists


def _is_key(note: Note, status: Span) -> bool:
    return bool(
        (note.text[status.start] in "pna" and PATTERNS.key_after.match(note.text, status.end))
        or PATTERNS.key_before.search(note.before(status.start, 18))
    )


def _leads(note: Note, status: Span, name: _Name) -> str | None:
    """How firmly a result belongs to the name after it: "positive for ER" strongly, "positive ER" weakly."""
    link = PATTERNS.leads_to_name.fullmatch(note.text, status.end, name.span.start)
    return link.lastgroup if link else None


def _share_out(
    note: Note, names: list[_Name], leading: Span | None, trailing: list[Span]
) -> list[tuple[list[_Name], list[Span]]]:
    first, last = names[0].span, names[-1].span
    words = note.text[first.start : last.end]
    if words == "tnbc":
        return [(names, [first])]
    follows_closely = trailing and PATTERNS.after_letters.fullmatch(note.text, last.end, trailing[0].start)
    if not follows_closely and "receptor" not in words and names[-1].kind in ("er", "pr"):
        trailing = []
    lead = _leads(note, leading, names[0]) if leading else None
    if not leading or not lead or (lead == "weakly" and trailing):
        return [(names, trailing)]
    here = [status for status in trailing if status.end <= note.sentence(last.end)[1]]
    if here and follows_closely and len(names) > 1 and note.text[here[0].start].isalpha():
        # "Positive for ER and PR and HER2 negative."
        return [(names[:-1], [leading]), (names[-1:], here)]
    return [(names, [leading, *here])]


def _read_result(note: Note, field: str, names: list[_Name], statuses: Sequence[Span]) -> Mention | None:
    results = [
        _Result(status, *meaning)
        for status in statuses[:_LONGEST_LIST]
        if (meaning := _meaning(note.text[status.start : status.end], of_her2=field == "her2"))
    ]
    if not results:
        return None
    # The pathologist's word outranks a number beside it.
    same_sentence = note.sentence(results[0].span.end)[1]
    worded = (
        each
        for each in results
        if each.form == "word"
        and (each.span.start <= same_sentence or PATTERNS.concludes.search(note.before(each.span.start, 40)))
    )
    result = next(worded, results[0])
    start, end = min(names[0].span.start, result.span.start), max(names[-1].span.end, result.span.end)
    if not note.asserts(start, end):
        return None
    by_ish = field == "her2" and bool(
        PATTERNS.ish.search(note.text, start, end) or PATTERNS.by_ish.match(note.after(end, 20))
    )
    if field == "her2" and not by_ish:
        if amplification := next(
            (each for each in results if "amplif" in note.text[slice(*each.span[:2])]), None
        ):
            result, by_ish = amplification, True
        elif result.value == "positive" and (
            any(each.value == EQUIVOCAL for each in results[:2])
            or PATTERNS.weakly.search(note.before(result.span.start, 10))
        ):
            # Older reports call an IHC score of 2+ weakly positive.
            result = result._replace(value=EQUIVOCAL)
    subject = note.subjects.last(start)
    of_in_situ = subject and subject.lastgroup == "in_situ" and subject.start() >= note.sentence(start)[0]
    strength = -1 if of_in_situ else 2 * by_ish + (result.form == "word")
    return Mention(
        field, result.value, tuple(sorted({result.span, *(name.span for name in names)})), strength
    )


@lru_cache(maxsize=4096)
def _meaning(words: str, *, of_her2: bool) -> tuple[str, str] | None:
    """The form of a result, and its value."""
    forms = {str(match.lastgroup) for match in PATTERNS.status_value.finditer(words)}
    numbers = [float(each.replace(",", ".")) for each in PATTERNS.number.findall(words)]
    if "percent" in forms and numbers:
        under = words.startswith(("<", "less", "fewer"))
        # "Under 10%" lies on both sides of the threshold, and HER2 is not decided by a share of cells.
        if of_her2 or (under and numbers[0] > 1):
            return None
        return "percent", _positive_if(max(numbers) >= 1 and not under)
    if word := next((each for each in (EQUIVOCAL, "negative", "positive") if each in forms), None):
        return "word", word
    number = numbers[-1] if numbers else 0
    if not of_her2:
        if "allred" in forms:
            return "allred", _positive_if(number >= 3)
        return ("score", _positive_if(number > 0)) if forms == {"score"} and "score" not in words else None
    if "ratio" in forms and numbers:
        return "ratio", _positive_if(number >= 2)
    if forms == {"score"}:
        return "score", EQUIVOCAL if number == 2 else _positive_if(number == 3)
    return None


def _positive_if(condition: bool) -> str:
    return "positive" if condition else "negative"
