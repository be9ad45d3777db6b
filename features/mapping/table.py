"""Mapping whole tables. Python reads each distinct kind of record once; arrays do the rest."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oncorisk.core.codes import CodeMap
from oncorisk.core.codes.measures import measures
from oncorisk.core.concepts import COHORT_CONCEPTS
from oncorisk.core.records import Coding, Domain, split_codings
from oncorisk.features.columns import distinct, plain
from oncorisk.features.mapping.reading import Problem, Reading, Said, Template
from oncorisk.features.mapping.record import read

_WORDS = ("site", "reason", "unit", "value_codes", "text")
_DOMAINS = frozenset(
    {Domain.ENCOUNTER, Domain.CONDITION, Domain.OBSERVATION, Domain.MEDICATION, Domain.PROCEDURE}
)
_PROBLEMS = (None, *Problem)
_RAISED = pa.array(["H", "HH", "HU", "H>", ">", "A", "AA", "POS", "HIGH", "ABNORMAL"])
_NORMAL = pa.array(["N", "L", "LL", "LU", "<", "NEG", "ND", "NORMAL", "LOW"])


class Mapped(NamedTuple):
    facts: pa.Table  # row, concept, value, unit, text
    unmapped: pa.Table  # row, system, code, display, reason


def map_records(rows: pa.Table, codes: CodeMap) -> Mapped:
    """The facts of each row, in row order, and the rows that could not be read."""
    readings, kind = _read_kinds(rows, codes)
    templates = [template for reading in readings for template in reading.templates]
    sizes = np.array([len(reading.templates) for reading in readings], np.int64)
    counts = sizes[kind]
    row = np.repeat(np.arange(len(rows)), counts)
    which = np.arange(len(row)) + ((np.cumsum(sizes) - sizes)[kind] - (np.cumsum(counts) - counts))[row]
    facts, implausible = _fill(rows, row, templates, which)

    problem = np.array([_PROBLEMS.index(reading.problem) for reading in readings], np.int8)[kind]
    problem[implausible] = _PROBLEMS.index(Problem.IMPLAUSIBLE)
    return Mapped(facts, _unmapped(rows, problem))


def in_cohort(rows: pa.Table, codes: CodeMap) -> np.ndarray:
    """Which rows carry a cohort concept."""
    readings, kind = _read_kinds(rows, codes, only=frozenset({*COHORT_CONCEPTS, "tumour"}))
    carries = [any(each.concept in COHORT_CONCEPTS for each in reading.templates) for reading in readings]
    return np.array(carries, bool)[kind]


def _read_kinds(
    rows: pa.Table, codes: CodeMap, only: frozenset[str] | None = None
) -> tuple[list[Reading], np.ndarray]:
    """Each distinct reading, and which is each row's."""
    pairs, pair = _distinct([rows["domain"], rows["codes"]])
    concepts = [
        {tag.concept for tag in codes.meaning(domain, packed).tags} if domain in _DOMAINS else set()
        for domain, packed in pairs
    ]
    # Most rows are settled by their codes alone, and their other columns are never touched.
    readings = [
        read(codes, Said(domain, packed)) if domain in _DOMAINS and not found and not only else Reading()
        for (domain, packed), found in zip(pairs, concepts, strict=True)
    ]
    wanted = np.array([bool(found & only if only else found) for found in concepts], bool)
    at = np.flatnonzero(wanted[pair])
    asks = np.array(
        [
            domain == Domain.OBSERVATION and not found <= measures().keys()
            for (domain, _), found in zip(pairs, concepts, strict=True)
        ],
        bool,
    )
    number = _floats(rows, "value")[at]
    has_number = ~np.isnan(number) | ~np.isnan(_floats(rows, "value_high")[at])
    kinds, kind = _distinct(
        [
            pa.array(pair[at]),
            *(_column(rows, name, at) for name in _WORDS),
            pa.array(has_number),
            pa.array(number, mask=np.isnan(number) | ~asks[pair[at]]),
            _column(rows, "comparator", at),
        ]
    )
    pair[at] = len(readings) + kind
    return readings + [read(codes, Said(*pairs[first], *rest)) for first, *rest in kinds], pair


def _distinct(columns: Sequence[Any]) -> tuple[list[tuple[Any, ...]], np.ndarray]:
    """The distinct rows of some columns, and which of them each row is."""
    index, rows = distinct(pa.table(list(columns), list(map(str, range(len(columns))))))
    return list(zip(*(column.to_pylist() for column in rows.columns), strict=True)), index


def _column(rows: pa.Table, name: str, at: np.ndarray) -> Any:
    if name not in rows.column_names or rows[name].null_count == len(rows):
        return pa.nulls(len(at), pa.string())
    return rows[name].take(at)


def _floats(rows: pa.Table, name: str) -> np.ndarray:
    return rows[name].to_numpy() if name in rows.column_names else np.full(len(rows), np.nan)


def _fill(
    rows: pa.Table, row: np.ndarray, templates: list[Template], which: np.ndarray
) -> tuple[pa.Table, np.ndarray]:
    """Put each row's numbers into its templates. Also gives the rows whose value is impossible."""

    def each(name: str, kind: type = float) -> np.ndarray:
        return np.array([getattr(template, name) for template in templates], kind)[which]

    def words(name: str, index: np.ndarray, *more: str) -> pa.Array:
        every = pa.array([*(getattr(template, name) for template in templates), *more], pa.string())
        return every.dictionary_encode().take(index)

    low, high = _floats(rows, "value")[row], _floats(rows, "value_high")[row]
    written, factor = each("value"), each("factor")
    with np.errstate(over="ignore", invalid="ignore"):
        number = np.where(np.isnan(written), (np.fmin(low, high) + np.fmax(low, high)) / 2, written)
        # Without rounding, 130 mg/dL sent in mmol/L could come out just under a threshold of 130.
        scale = 10 ** each("decimals")
        value = np.round((number * factor + each("offset")) * scale) / scale
    # A spreadsheet stores 55% as 0.55. Where under 1% is impossible, it can only be that.
    percent = np.array([template.unit == "%" and template.low > 1 for template in templates], bool)[which]
    fraction = percent & (factor == 1) & (value > 0) & (value < 1)
    value[fraction] = np.round(100 * value[fraction], 9)
    plausible = (value >= each("low")) & (value <= each("high"))
    keep = plausible | ~each("measured", bool)

    text = which.copy()
    limit = each("upper_limit")
    at = np.flatnonzero(~np.isnan(limit))
    comparator = np.array([template.comparator for template in templates], "U1")[which[at]]
    # An impossible number is neither raised nor normal.
    number[~keep] = value[~keep] = np.nan
    raised, normal = _against_limit(rows, row[at], number[at], value[at], limit[at], comparator)
    worded = np.array([template.text is not None for template in templates], bool)[which[at]]
    text[at[raised & ~worded]], text[at[normal & ~worded]] = len(templates), len(templates) + 1
    keep[at] &= plausible[at] | raised | normal | worded

    blank = ~plausible[keep]
    facts = {
        "row": row[keep],
        "concept": words("concept", which[keep]),
        "value": pa.array(value[keep], mask=blank),
        "unit": words("unit", pa.array(which[keep], mask=blank)),
        "text": words("text", text[keep], "raised", "normal"),
    }
    return pa.table(facts), row[~plausible & each("measured", bool)]


def _against_limit(
    rows: pa.Table,
    at: np.ndarray,
    number: np.ndarray,
    value: np.ndarray,
    default: np.ndarray,
    comparator: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Raised or normal: by the laboratory's flag, or else its limit, or else ours."""
    flag = pc.utf8_upper(plain(_column(rows, "interpretation", at)))
    flagged_raised, flagged_normal = (np.asarray(pc.is_in(flag, flags), bool) for flags in (_RAISED, _NORMAL))
    own = _floats(rows, "upper_limit")[at]
    with np.errstate(invalid="ignore"):
        excess = np.where(np.isnan(own), value - default, number - own)
    # "<0.05" is below what the assay can see, even where that is above the limit.
    below = comparator == "<"
    over = (excess > 0) | ((excess == 0) & (comparator == ">"))
    raised = flagged_raised | (over & ~below & ~flagged_normal)
    return raised, ~raised & (below | ~np.isnan(excess) | flagged_normal)


def _unmapped(rows: pa.Table, problem: np.ndarray) -> pa.Table:
    at = np.flatnonzero(problem)
    packed, which = _distinct([rows["codes"].take(at)])
    codings = [_main_coding(codes) for (codes,) in packed]
    fields = {
        name: pa.array([getattr(coding, name) for coding in codings], pa.string()).take(which)
        for name in Coding._fields
    }
    return pa.table({"row": at, **fields, "reason": pa.array(_PROBLEMS, pa.string()).take(problem[at])})


def _main_coding(packed: str | None) -> Coding:
    """The first coding with a code, under the first display that any of them has."""
    codings = split_codings(packed)
    main = next((coding for coding in codings if coding.code), Coding("", "", ""))
    return main._replace(display=main.display or next((each.display for each in codings if each.display), ""))
