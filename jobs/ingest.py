"""Files to committed records: find, hash, decode what is new, check, and make one commit."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from oncorisk.core.errors import InputError, UsageError
from oncorisk.core.records import Kind
from oncorisk.core.settings.ingest import IngestSettings
from oncorisk.ingest import identity, planning
from oncorisk.ingest.account import Account, new_files
from oncorisk.ingest.discovery import Found, discover
from oncorisk.ingest.formats import Share
from oncorisk.ingest.reading import read_pieces
from oncorisk.ingest.receipts import Ledger, Receipt, read_receipts
from oncorisk.ingest.rows import Delivery
from oncorisk.ingest.summary import IngestSummary
from oncorisk.jobs import purging, staging
from oncorisk.jobs.spreading import Spread, in_this_process, on_spark
from oncorisk.warehouse.erasure import with_files_unnamed
from oncorisk.warehouse.forgotten import Forgotten
from oncorisk.warehouse.locks import append_lock
from oncorisk.warehouse.records import Appender, DataFile, Records, read_file
from oncorisk.warehouse.workspace import Workspace

if TYPE_CHECKING:
    from oncorisk.jobs.engines import Engines

_HASHING, _LOADING, _CHECKING = "Hashing files", "Loading records", "Checking patient ids"
_ENTITIES_PER_TASK = 500_000


def ingest(
    workspace: Workspace,
    engines: "Engines",
    paths: Sequence[Path],
    *,
    source: str | None = None,
    strict: bool = False,
    snapshot: bool = False,
    accept: bool = False,
) -> IngestSummary:
    """Load on Spark and print the account. Damaged files are an error, once the rest is stored."""
    from oncorisk.jobs.progress import say  # workers import this module, and print nothing

    options: dict[str, Any] = {"source": source, "strict": strict, "snapshot": snapshot, "accept": accept}
    summary = load(
        workspace, paths, spread=on_spark(engines, always=_LOADING), workers=engines.cores, **options
    )
    say(str(summary))
    if summary.problems and not accept:
        raise InputError(
            f"The extract is not whole. {summary.describe_problems()}. The rest is stored. "
            "Fetch these files again, or pass --accept-changes if they are meant to be so."
        )
    if summary.problems:
        say(f"Accepted although not whole: {summary.describe_problems()}.")
    return summary


def load(
    workspace: Workspace,
    paths: Sequence[Path],
    *,
    source: str | None = None,
    strict: bool = False,
    snapshot: bool = False,
    accept: bool = False,
    spread: Spread = in_this_process,
    workers: int = 1,
) -> IngestSummary:
    if snapshot and not source:
        raise UsageError("--snapshot retires a source's other records, so name that source with --source.")
    found = discover(paths, workspace.settings, exclude=workspace.root)
    options: dict[str, Any] = {"source": source, "strict": strict, "snapshot": snapshot, "accept": accept}
    return load_found(workspace, found, spread=spread, workers=workers, **options)


def load_found(
    workspace: Workspace,
    found: Found,
    *,
    source: str | None,
    strict: bool,
    accept: bool,
    spread: Spread,
    workers: int,
    snapshot: bool = False,
    streamed: bool = False,
    plan: Callable[[list[planning.Hashed], int], list[list[planning.Piece]]] = planning.decoding_tasks,
) -> IngestSummary:
    limits = workspace.settings.ingest
    options = f"strict={strict} {limits}"
    hashing, loading = staging.for_inputs(spread, found)
    surveys = hashing(_HASHING, planning.survey, planning.survey_tasks(found.files, workers))
    files = planning.hashed(found.files, surveys)
    with append_lock(workspace), (records := Records(workspace)).appending() as appender:
        delivery = Delivery(source or "default", appender.delivery, datetime.now(UTC))
        earlier = _earlier_receipts(records, delivery.source)
        new = new_files(files, {} if snapshot else earlier, options)
        decode = partial(_decode, delivery, appender, limits, strict)
        written, ledger = gather(loading(_LOADING, decode, plan(new, workers)))
        forgotten = Forgotten.of(workspace, delivery.source)
        written, left_out = leave_out(spread, forgotten, records, appender, written, ledger)
        if not accept:
            check_identities(spread, delivery, records, written)
        account = Account(found, files, ledger, earlier, options)
        if account.has_news:
            tables = account.tables(delivery, snapshot=snapshot, streamed=streamed)
            written += appender.write(
                with_files_unnamed(each, forgotten, left_out.her_files) for each in tables
            )
            records.commit(written)
    return IngestSummary(
        counts=account.counts,
        loaded=len(new),
        skipped=len(files) - len(new),
        ignored=found.ignored,
        forgotten=left_out.records,
        problems=account.problems,
        snapshots=account.snapshots() if snapshot else {},
        version=records.version,
    )


def _earlier_receipts(records: Records, source: str) -> dict[str, Receipt]:
    rows = records.read(Kind.RECEIPT, ["source", "id", "detail"])
    rows = rows.filter(pc.equal(rows["source"], source))
    return dict(zip(rows["id"].to_pylist(), read_receipts(rows), strict=True))


def _decode(
    delivery: Delivery, appender: Appender, limits: IngestSettings, strict: bool, pieces: list[planning.Piece]
) -> tuple[list[DataFile], Ledger]:
    ledger = Ledger()
    return appender.write(read_pieces(pieces, delivery, ledger, limits, strict)), ledger


def gather(results: Iterable[tuple[list[DataFile], Ledger]]) -> tuple[list[DataFile], Ledger]:
    written, ledger = [], Ledger()
    for files, account in results:
        written += files
        ledger.merge(account)
    return written, ledger


def leave_out(
    spread: Spread,
    forgotten: Forgotten,
    records: Records,
    appender: Appender,
    written: list[DataFile],
    ledger: Ledger,
) -> tuple[list[DataFile], purging.Purge]:
    """The new files without the patients that were forgotten, whose records count as unused."""
    if not forgotten.anyone or not written:
        return written, purging.Purge()
    entities = records.files(Kind.ENTITY)
    purging.list_new_names(
        spread, forgotten, [file for file in written if file.kind == Kind.ENTITY], entities
    )
    result = purging.purge(
        spread, forgotten, appender, written, beside=[*entities, *records.files(Kind.FACT)]
    )
    for file in result.replaced:
        file.path.unlink()
    for name, kind, count in result.counts:
        ledger.counts(name, kind).accepted -= count
        ledger.counts(name, kind).unused += count
    return [new for file in written for new in result.replaced.get(file, [file])], result


def check_identities(spread: Spread, delivery: Delivery, records: Records, written: list[DataFile]) -> None:
    if arriving := [file for file in written if file.kind == Kind.ENTITY]:
        files = [*records.files(Kind.ENTITY), *arriving]
        shares = ceil(sum(file.rows for file in files) / _ENTITIES_PER_TASK)
        find = partial(identity.find_clashes, delivery, partial(_read_entities, files))
        if clash := identity.describe(
            list(spread(_CHECKING, find, [Share(n, shares) for n in range(shares)]))
        ):
            raise InputError(clash)


def _read_entities(files: list[DataFile]) -> Iterator[pa.Table]:
    return (read_file(file, identity.COLUMNS) for file in files)
