"""Kafka topics as a feed. A batch's records and its offsets are one commit."""

import json
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

import msgspec
import pyarrow as pa
from pyspark import RDD
from pyspark.sql import DataFrame

from oncorisk.core.errors import OncoriskError, UsageError
from oncorisk.core.records import Kind
from oncorisk.core.settings.ingest import IngestSettings
from oncorisk.ingest.messages import Message, read_messages
from oncorisk.ingest.receipts import Counts, Ledger, Receipt, add_by_type
from oncorisk.ingest.rows import Delivery
from oncorisk.jobs import stream_offsets
from oncorisk.jobs.gates import Figures
from oncorisk.jobs.ingest import check_identities, gather, leave_out
from oncorisk.jobs.progress import say
from oncorisk.jobs.spark import collect
from oncorisk.jobs.spreading import quietly_on_spark
from oncorisk.jobs.stream import Loading, tell_loaded
from oncorisk.jobs.stream_kafka_client import client_options, explain_failure
from oncorisk.jobs.stream_offsets import Offsets
from oncorisk.jobs.stream_report import Report
from oncorisk.warehouse.forgotten import Forgotten
from oncorisk.warehouse.locks import append_lock, exclusive
from oncorisk.warehouse.records import Appender, DataFile, Records
from oncorisk.warehouse.sql import Warehouse

_COLUMNS = ("topic", "partition", "offset", "unix_millis(timestamp)", "key", "value")


class KafkaFeed:
    def __init__(self, loading: Loading, topics: Sequence[str], *, rewind: bool) -> None:
        self._loading, self._topics, self._rewind = loading, ",".join(sorted(set(topics))), rewind
        settings = loading.workspace.settings.kafka
        self._options = client_options(settings)
        if not (settings.jars and any(settings.jars.glob("spark-sql-kafka-*.jar"))):
            raise UsageError(
                "Set kafka.jars to a folder with Spark's Kafka connector. docs/stream.md lists it."
            )
        os.environ["SPARK_DIST_CLASSPATH"] = f"{settings.jars.resolve()}/*"
        self.key, self.report = loading.key(self._topics), Report(f"kafka:{self._topics}")
        self._name = f"kafka/{self.key}"
        self._in_batch = threading.Lock()
        self._failure: Exception | None = None

    @contextmanager
    def started(self, wake: Callable[[], None]) -> Iterator[None]:
        workspace = self._loading.workspace
        with exclusive(workspace, f"kafka-{self.key}.lock"):
            self._stored = stream_offsets.stored_offsets(workspace, self._name)
            checkpoint = Path(mkdtemp(dir=self._loading.engines.private))
            if self._stored and not self._rewind:
                stream_offsets.start_from(checkpoint, self._stored)
            self._query = (
                self._loading.session()
                .readStream.format("kafka")
                .options(subscribe=self._topics, startingOffsets="earliest", **self._options)
                .load()
                .selectExpr(*_COLUMNS)
                .writeStream.foreachBatch(partial(self._take, checkpoint, wake))
                .option("checkpointLocation", f"file:{checkpoint}")
                .trigger(processingTime="2 seconds")
                .start()
            )
            say(f"Reading {self._topics}.")
            try:
                yield
            finally:
                with self._in_batch:
                    self._failure = self._failure or OncoriskError("The stream has stopped.")
                self._query.stop()

    def attend(self) -> None:
        if error := self._failure or self._query.exception():
            raise error if isinstance(error, OncoriskError) else explain_failure(str(error)) or error

    def measure(self) -> None:
        if (progress := self._query.lastProgress) and (source := progress.sources[0]).endOffset != "None":
            read, sent = json.loads(source.endOffset), json.loads(source.latestOffset)
            self.report.behind = stream_offsets.count_between(read, sent)
            if not self.report.behind:
                self.report.caught_up = datetime.fromisoformat(progress.timestamp)

    def tidy(self) -> None:
        with Warehouse.open(self._loading.workspace) as warehouse:
            judged = Figures.of(warehouse.latest_run())
        marks = [judged.delivery, judged.types_judged or 0]
        stream_offsets.merge_receipts(self._loading.workspace, self._name, marks)

    def _take(self, checkpoint: Path, wake: Callable[[], None], batch: DataFrame, number: int) -> None:
        """Spark calls this on its own thread."""
        with self._in_batch:
            try:
                if self._failure:
                    raise self._failure
                if (offsets := stream_offsets.end_of_batch(checkpoint, number)) != self._stored:
                    store(self._loading, batch.rdd, self._name, offsets)
                    self._stored, self.report.last_batch = offsets, datetime.now(UTC)
            except Exception as error:
                self._failure = error
                raise
            finally:
                wake()


def store(loading: Loading, messages: RDD, name: str, offsets: Offsets) -> None:
    workspace, spread = loading.workspace, quietly_on_spark(loading.engines)
    with append_lock(workspace), (records := Records(workspace)).appending() as appender:
        delivery = Delivery(loading.source, appender.delivery, datetime.now(UTC))
        decode = partial(_decode, delivery, appender, workspace.settings.ingest, loading.strict)
        written, ledger = gather(collect(messages.coalesce(loading.engines.cores).mapPartitions(decode)))
        if not ledger and records.version is None:
            return
        forgotten = Forgotten.of(workspace, delivery.source)
        written, _ = leave_out(spread, forgotten, records, appender, written, ledger)
        if not loading.accept:
            check_identities(spread, delivery, records, written)
        counts = add_by_type(each.counts for each in ledger.values())
        receipt = {
            "id": [name],
            # The gates take a later file of the same name and length for a correction.
            "file": [f"kafka:{delivery.number}"],
            "text": [json.dumps(offsets)],
            "detail": [msgspec.json.encode(Receipt(counts, streamed=True))],
        }
        records.commit(written + appender.write([delivery.stamp(pa.table(receipt), kind=Kind.RECEIPT.value)]))
    if counts:
        tell_loaded(sum(counts.values(), Counts()))


def _decode(
    delivery: Delivery, appender: Appender, limits: IngestSettings, strict: bool, messages: Iterable[Message]
) -> Iterator[tuple[list[DataFile], Ledger]]:
    ledger = Ledger()
    yield appender.write(read_messages(messages, delivery, ledger, limits, strict)), ledger
