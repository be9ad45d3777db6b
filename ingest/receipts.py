"""The account of every record in a file."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import msgspec
import pyarrow as pa

DELETE = "DELETE"  # deletes are counted apart, because they do not show that a feed still sends their type
UNREADABLE = "unreadable"  # a record too broken to have a type


class Counts(msgspec.Struct, omit_defaults=True):
    accepted: int = 0
    duplicate: int = 0
    unused: int = 0
    quarantined: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(*map(sum, zip(*map(msgspec.structs.astuple, (self, other)), strict=True)))

    @property
    def records(self) -> int:
        return self.accepted + self.duplicate + self.unused + self.quarantined


def add_by_type(accounts: Iterable[Mapping[str, Counts]]) -> dict[str, Counts]:
    totals: dict[str, Counts] = defaultdict(Counts)
    for account in accounts:
        for name, counts in account.items():
            total = totals[name]
            total.accepted += counts.accepted
            total.duplicate += counts.duplicate
            total.unused += counts.unused
            total.quarantined += counts.quarantined
    return dict(sorted(totals.items()))


class Receipt(msgspec.Struct, omit_defaults=True):
    counts: dict[str, Counts] = {}  # by type
    problem: str | None = None  # why the file cannot be taken as whole
    options: str = ""  # the checks and limits that it was read under
    streamed: bool = False  # it came by itself, and not as part of an extract

    @property
    def flawed(self) -> bool:
        return bool(self.problem) or any(counts.quarantined for counts in self.counts.values())

    def as_repeat(self) -> "Receipt":
        """The account of the same file when it arrives again."""
        counts = {name: Counts(duplicate=each.records) for name, each in self.counts.items()}
        return Receipt(counts, self.problem, self.options)


class Ledger(dict[str, Receipt]):
    """Receipts by file name, while they are being filled in."""

    def __missing__(self, file: str) -> Receipt:
        self[file] = Receipt()
        return self[file]

    def counts(self, file: str, name: str) -> Counts:
        by_type = self[file].counts
        if name not in by_type:
            by_type[name] = Counts()
        return by_type[name]

    def merge(self, other: "Ledger") -> None:
        """Add another worker's account, which may cover other parts of the same files."""
        for file, theirs in other.items():
            ours = self.setdefault(file, theirs)
            if ours is not theirs:
                ours.counts = add_by_type([ours.counts, theirs.counts])
                ours.problem = ours.problem or theirs.problem


def read_receipts(rows: pa.Table) -> Iterator[Receipt]:
    """The receipts in rows of the table's receipt partition."""
    return map(msgspec.json.Decoder(Receipt).decode, rows["detail"].to_pylist())
