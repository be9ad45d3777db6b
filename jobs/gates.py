"""Quality gates: before publishing, tonight's data is compared with the last good night's."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate
from pathlib import PurePath
from typing import Any, NamedTuple

from oncorisk.core.concepts import CONCEPTS
from oncorisk.core.errors import InputError
from oncorisk.core.records import Kind
from oncorisk.core.settings.nightly import GateSettings
from oncorisk.features.profile import Profile, histograms
from oncorisk.ingest.receipts import DELETE, Counts, Receipt, read_receipts
from oncorisk.jobs.timelines import Built
from oncorisk.warehouse.sql import Run

# Records by "source/type".
Delivered = Counter[str]

# A cohort can lose fewer than this to corrections and merges, however small it is.
_FEWEST_LOST = 3
# A change of unit moves nearly every result to one side of the old median; a sicker week does not.
_ONE_SIDED = 0.85


@dataclass(frozen=True)
class Figures:
    delivery: int  # the newest one that they count
    delivered: Delivered  # since the last good night; or as then, for a source that has sent nothing
    records: int
    quarantined: int
    profile: Profile
    occasional: list[str] = field(default_factory=list)  # types that the delivery before did without
    types_judged: int | None = None  # where a stream has published: the newest delivery in `delivered`

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"delivered": dict(self.delivered), "profile": self.profile.to_json()}

    @classmethod
    def of(cls, run: Run | None) -> "Figures":
        if run is None:
            return cls(0, Counter(), 0, 0, Profile())
        saved = run.summary["gates"]
        return cls(
            **saved
            | {"delivered": Counter(saved["delivered"]), "profile": Profile.from_json(saved["profile"])}
        )


class _Received(NamedTuple):
    source: str
    delivery: int
    file: str | None
    receipt: Receipt


def measure(
    built: Built, last_good: Run | None, presented: Delivered | None, *, streaming: bool = False
) -> Figures:
    before, presented = Figures.of(last_good), presented or Counter()
    rows = built.records.read(Kind.RECEIPT, ["source", "delivery", "file", "detail"]).sort_by("delivery")
    files = list(map(_Received, *rows.drop_columns("detail").to_pydict().values(), read_receipts(rows)))
    new = [file for file in files if file.delivery > before.delivery]
    figures = replace(
        before,
        delivery=files[-1].delivery if files else 0,
        records=(_delivered(new) | presented).total(),
        quarantined=_uncorrected(new),
        profile=built.overview.profile,
    )
    since = before.delivery if before.types_judged is None else before.types_judged
    if streaming and all(file.receipt.streamed for file in new):
        # A stream's batches end anywhere, so which types they lack means nothing. The next night judges.
        return replace(figures, types_judged=since)
    used = {
        f"{file.source}/{name}"
        for file in files
        for name, counts in file.receipt.counts.items()
        if counts.accepted and name != DELETE
    }
    arrived = _delivered(file for file in files if file.delivery > since) | presented
    of_use = Counter({name: count for name, count in arrived.items() if name in used})
    sources = {_source(name) for name in of_use}
    silent = Counter({name: n for name, n in before.delivered.items() if _source(name) not in sources})
    occasional = [*_absent(before.delivered, of_use), *(name for name in before.occasional if name in silent)]
    return replace(figures, delivered=of_use + silent, occasional=occasional, types_judged=None)


def _delivered(files: Iterable[_Received]) -> Delivered:
    delivered: Delivered = Counter()
    for file in files:
        for name, counts in file.receipt.counts.items():
            delivered[f"{file.source}/{name}"] += counts.records
    return delivered


def _uncorrected(files: Iterable[_Received]) -> int:
    """Count the quarantined records. A later file of the same name and length is an earlier one corrected."""
    flawed: dict[tuple[str, str, int], tuple[int, int]] = {}
    for source, delivery, file, receipt in files:
        total = sum(receipt.counts.values(), Counts())
        copy = source, PurePath(file or "").name, total.records
        last, count = flawed.get(copy, (0, 0))
        flawed[copy] = delivery, total.quarantined + (count if last == delivery else 0)
    return sum(count for _, count in flawed.values())


def check(tonight: Figures, last_good: Run | None, settings: GateSettings) -> None:
    before = Figures.of(last_good)
    failures = [
        *_quarantine(tonight, settings),
        *_missing_types(tonight, before, settings),
        *_collapses(tonight.profile, before.profile, settings),
        *_jumps(tonight.profile, before.profile, settings),
        *_unusable_results(tonight.profile, before.profile, settings),
    ]
    _refuse(failures, last_good)


def check_activity(summary: dict[str, Any], last_good: Run | None, settings: GateSettings) -> None:
    """One mistyped year can move the run's date so far that everyone reads as inactive."""
    if last_good:
        now, before = (
            max((each.get("inactive", 0) for each in counts["statuses"].values()), default=0)
            for counts in (summary, last_good.summary)
        )
        newcomers = max(0, summary["cohort"] - last_good.summary["cohort"])
        if now - before - newcomers >= max(settings.minimum_count, settings.cohort_drop * summary["cohort"]):
            _refuse([f"Inactive patients rose from {before:,} to {now:,}. Is a record misdated?"], last_good)


def _refuse(failures: list[str], last_good: Run | None) -> None:
    if failures:
        kept = f"The scores as of {last_good.as_of} stay in place" if last_good else "Nothing was published"
        raise InputError(
            "A quality gate failed.\n"
            + "".join(f"  - {failure}\n" for failure in failures)
            + f"{kept}. Load a corrected extract, or run `oncorisk score --accept-changes` if this is right."
        )


def _quarantine(tonight: Figures, settings: GateSettings) -> Iterator[str]:
    if tonight.quarantined >= max(settings.minimum_count, settings.quarantine_share * tonight.records):
        share = f"{tonight.quarantined:,} of {tonight.records:,}"
        yield f"{share} records were quarantined. See `oncorisk export quarantine`."


def _missing_types(tonight: Figures, before: Figures, settings: GateSettings) -> Iterator[str]:
    """A registry's monthly file is not missed the night after it came."""
    usual = Counter({name: n for name, n in before.delivered.items() if name not in before.occasional})
    for name in _absent(tonight.delivered, usual):
        if usual[name] >= settings.minimum_count:
            source, kind = name.rsplit("/", 1)
            yield f"No {kind} records came from source {source}; its last good delivery had {usual[name]:,}."


def _absent(delivered: Delivered, expected: Delivered) -> Iterator[str]:
    """A small top-up need not hold every type, so only a delivery of about the expected size is judged."""
    for name in expected:
        if not delivered[name]:
            others = [other for other in expected if other != name and _source(other) == _source(name)]
            arrived = [delivered[other] for other in others if delivered[other]]
            if 2 * len(arrived) >= len(others) > 0 and 2 * sum(arrived) >= sum(
                expected[each] for each in others
            ):
                yield name


def _source(name: str) -> str:
    return name.rsplit("/", 1)[0]


def _collapses(tonight: Profile, before: Profile, settings: GateSettings) -> Iterator[str]:
    if before.cohort - tonight.cohort >= max(_FEWEST_LOST, settings.cohort_drop * before.cohort):
        yield f"The cohort fell from {before.cohort:,} patients to {tonight.cohort:,}."
        return
    for concept, had in before.patients.items():
        if had - tonight.patients[concept] >= max(settings.minimum_count, settings.cohort_drop * had):
            yield f"Patients with any {concept} fact fell from {had:,} to {tonight.patients[concept]:,}."


def _jumps(tonight: Profile, before: Profile, settings: GateSettings) -> Iterator[str]:
    earlier = histograms(before.values)
    for concept, new in histograms(tonight.values - before.values).items():
        old = earlier.get(concept, {})
        if min(sum(new.values()), sum(old.values())) < settings.minimum_count:
            continue
        was, now = _median(old), _median(new)
        beyond = sum(count for value, count in new.items() if (value > was) == (now > was))
        if max(now / was, was / now) >= settings.median_factor and beyond >= _ONE_SIDED * sum(new.values()):
            change = f"from about {was:.3g} to {now:.3g} {CONCEPTS[concept].unit}"
            yield f"The median {concept} went {change}. Has its unit changed?"


def _unusable_results(tonight: Profile, before: Profile, settings: GateSettings) -> Iterator[str]:
    """A wrong unit can also put results out of range, where no median sees them."""
    if not before.cohort:
        return
    for problem, count in (tonight.refused - before.refused).items():
        if count >= max(settings.minimum_count, before.refused[problem]):
            yield f"{count:,} new results with code {problem} could not be used. Has their unit changed?"


def _median(histogram: dict[float, int]) -> float:
    half = sum(histogram.values()) / 2
    return next(
        value for value, seen in zip(histogram, accumulate(histogram.values()), strict=True) if seen >= half
    )
