"""Which files of an extract are new, and what became of every record in all of them."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import msgspec
import pyarrow as pa
from xxhash import xxh3_128_hexdigest

from oncorisk.core.records import Kind
from oncorisk.ingest.discovery import Found, printable
from oncorisk.ingest.planning import Hashed
from oncorisk.ingest.receipts import DELETE, UNREADABLE, Counts, Ledger, Receipt, add_by_type
from oncorisk.ingest.rows import Delivery

# A snapshot retires a quarantined record's earlier version, which is tolerable only for the odd one.
_SNAPSHOT_QUARANTINE_SHARE = 0.01


def new_files(files: Sequence[Hashed], earlier: dict[str, Receipt], options: str) -> list[Hashed]:
    """One file for each hash not yet settled. Other checks or limits may let in what was refused before."""
    settled = {digest for digest, each in earlier.items() if each.options == options or not each.flawed}
    last_copies = {each.digest: each for each in files if each.digest not in settled}
    return [each for each in files if last_copies.get(each.digest) is each]


class Account:
    """Completes the workers' ledger with the files that they did not read."""

    def __init__(
        self, found: Found, files: Sequence[Hashed], ledger: Ledger, earlier: dict[str, Receipt], options: str
    ) -> None:
        self._ledger = ledger
        self._fresh = {each.digest: each.file.name for each in files if each.file.name in ledger}
        for name in self._fresh.values():
            receipt = ledger[name]
            receipt.options = options
            if list(receipt.counts) == [UNREADABLE] and not receipt.problem:
                receipt.problem = "none of it could be read; `oncorisk export quarantine` says why"
        known = earlier | {digest: ledger[name] for digest, name in self._fresh.items()}
        for each in files:
            if each.file.name not in ledger:
                ledger[each.file.name] = known[each.digest].as_repeat()
        for name, problem in self._other_problems(found):
            ledger[name].problem = problem
            if (digest := xxh3_128_hexdigest(f"{name}{problem}".encode())) not in earlier:
                self._fresh[digest] = name

    @property
    def has_news(self) -> bool:
        return bool(self._fresh)

    @cached_property
    def counts(self) -> dict[str, Counts]:
        return add_by_type(receipt.counts for receipt in self._ledger.values())

    @cached_property
    def problems(self) -> dict[str, str]:
        return {name: receipt.problem for name, receipt in sorted(self._ledger.items()) if receipt.problem}

    def snapshots(self) -> dict[str, bool]:
        """Each type that the extract holds, and whether it was read well enough to retire what it omits."""
        whole = not self.problems and UNREADABLE not in self.counts
        return {
            name: whole and counts.quarantined <= _SNAPSHOT_QUARANTINE_SHARE * counts.records
            for name, counts in self.counts.items()
            if (counts.accepted or counts.quarantined) and name not in (DELETE, UNREADABLE)
        }

    def tables(self, delivery: Delivery, *, snapshot: bool, streamed: bool) -> Iterator[pa.Table]:
        """The receipt and snapshot rows."""
        receipts = [
            msgspec.structs.replace(self._ledger[name], streamed=streamed) for name in self._fresh.values()
        ]
        columns = {
            "id": list(self._fresh),
            "file": list(self._fresh.values()),
            "text": [receipt.problem for receipt in receipts],
            "detail": list(map(msgspec.json.encode, receipts)),
        }
        yield delivery.stamp(pa.table(columns), kind=Kind.RECEIPT.value)
        if types := [name for name, taken in self.snapshots().items() if snapshot and taken]:
            yield delivery.stamp(pa.table({"type": types}), kind=Kind.SNAPSHOT.value)

    def _other_problems(self, found: Found) -> list[tuple[str, str]]:
        """Files with nothing to read, and manifests that list more than was there."""
        problems = [(printable(path), problem) for path, problem in found.problems.items()]
        for manifest in found.manifests:
            folder = f"{printable(manifest.path.parent)}/"
            held = add_by_type(each.counts for name, each in self._ledger.items() if name.startswith(folder))
            if shortfall := manifest.shortfall(held):
                problems.append((printable(manifest.path), shortfall))
        return problems
