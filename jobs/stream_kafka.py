"""Kafka topics as a feed. Spark moves its offsets on only after a batch's commit, which holds its receipt."""

import os
import secrets
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from hashlib import sha256
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import RDD
from pyspark.sql import DataFrame

from oncorisk.core.errors import OncoriskError, UsageError
from oncorisk.core.records import Kind
from oncorisk.core.settings.ingest import IngestSettings
from oncorisk.core.settings.stream import KafkaSettings
from oncorisk.ingest.messages import Message, read_messages
from oncorisk.ingest.receipts import Counts, Ledger, Receipt, add_by_type
from oncorisk.ingest.rows import Delivery
from oncorisk.jobs.ingest import check_identities, gather, leave_out
from oncorisk.jobs.progress import say
from oncorisk.jobs.spark import collect
from oncorisk.jobs.spreading import quietly_on_spark
from oncorisk.jobs.stream import Loading, tell_loaded
from oncorisk.warehouse.forgotten import Forgotten
from oncorisk.warehouse.locks import append_lock, exclusive
from oncorisk.warehouse.records import Appender, DataFile, Records
from oncorisk.warehouse.workspace import write_whole

_COLUMNS = ("topic", "partition", "offset", "unix_millis(timestamp)", "key", "value")


class KafkaFeed:
    def __init__(self, loading: Loading, topics: Sequence[str]) -> None:
        self._loading, self._topics = loading, ",".join(sorted(set(topics)))
        settings = loading.workspace.settings.kafka
        self._options = client_options(settings)
        if not (settings.jars and any(settings.jars.glob("spark-sql-kafka-*.jar"))):
            raise UsageError(
                "Set kafka.jars to a folder with Spark's Kafka connector. docs/stream.md lists it."
            )
        os.environ["SPARK_DIST_CLASSPATH"] = f"{settings.jars.resolve()}/*"
        self._name = f"kafka/{sha256(f'{loading.source} {self._topics}'.encode()).hexdigest()[:16]}"
        self._in_batch = threading.Lock()
        self._failure: Exception | None = None

    @contextmanager
    def started(self, wake: Callable[[], None]) -> Iterator[None]:
        workspace = self._loading.workspace
        folder = workspace.root / self._name
        folder.mkdir(parents=True, exist_ok=True)
        with exclusive(workspace, f"{self._name}/lock"):
            # A new checkpoint counts batches from 0 again, so a batch's receipt names its checkpoint too.
            if not (folder / "id").exists():
                write_whole(folder / "id", secrets.token_hex(8))
            self._query = (
                self._loading.session()
                .readStream.format("kafka")
                .options(subscribe=self._topics, startingOffsets="earliest", **self._options)
                .load()
                .selectExpr(*_COLUMNS)
                .writeStream.foreachBatch(partial(self._take, (folder / "id").read_text(), wake))
                .option("checkpointLocation", str(folder / "checkpoint"))
                .trigger(processingTime="2 seconds")
                .start()
            )
            say(f"Reading {self._topics}. Its offsets are kept in {folder}.")
            try:
                yield
            finally:
                with self._in_batch:
                    self._failure = self._failure or OncoriskError("The stream has stopped.")
                self._query.stop()

    def attend(self) -> None:
        if self._failure:
            raise self._failure
        if error := self._query.exception():
            # The lines after the first repeat the query.
            cause = str(error).partition("\n")[0].rpartition("with exception: ")[2]
            raise OncoriskError(f"Reading from Kafka failed: {cause}")

    def _take(self, checkpoint: str, wake: Callable[[], None], batch: DataFrame, number: int) -> None:
        """Spark calls this on its own thread, and after a crash calls it again with the same messages."""
        with self._in_batch:
            try:
                if self._failure:
                    raise self._failure
                store(self._loading, batch.rdd, f"{checkpoint}-{number}")
            except Exception as error:
                self._failure = error
                raise
            finally:
                wake()


def store(loading: Loading, messages: RDD, batch: str) -> None:
    """One commit, unless this batch has had it."""
    workspace, spread = loading.workspace, quietly_on_spark(loading.engines)
    with append_lock(workspace), (records := Records(workspace)).appending() as appender:
        if pc.index(records.read(Kind.RECEIPT, ["id"])["id"], batch).as_py() >= 0:
            return
        delivery = Delivery(loading.source, appender.delivery, datetime.now(UTC))
        decode = partial(_decode, delivery, appender, workspace.settings.ingest, loading.strict)
        written, ledger = gather(collect(messages.coalesce(loading.engines.cores).mapPartitions(decode)))
        if not ledger:
            return
        forgotten = Forgotten.of(workspace, delivery.source)
        written, _ = leave_out(spread, forgotten, records, appender, written, ledger)
        if not loading.accept:
            check_identities(spread, delivery, records, written)
        counts = add_by_type(each.counts for each in ledger.values())
        receipt = pa.table(
            {
                "id": [batch],
                "file": ["kafka"],
                "detail": [msgspec.json.encode(Receipt(counts, streamed=True))],
            }
        )
        records.commit(written + appender.write([delivery.stamp(receipt, kind=Kind.RECEIPT.value)]))
    tell_loaded(sum(counts.values(), Counts()))


def _decode(
    delivery: Delivery, appender: Appender, limits: IngestSettings, strict: bool, messages: Iterable[Message]
) -> Iterator[tuple[list[DataFile], Ledger]]:
    ledger = Ledger()
    yield appender.write(read_messages(messages, delivery, ledger, limits, strict)), ledger


def client_options(settings: KafkaSettings) -> dict[str, str]:
    if not settings.servers:
        raise UsageError("Set kafka.servers, such as broker.example:9093.")
    protocol = ("SASL_" if settings.user else "") + ("SSL" if settings.tls else "PLAINTEXT")
    client = {
        "bootstrap.servers": settings.servers,
        "security.protocol": protocol,
        "isolation.level": "read_committed",
        "allow.auto.create.topics": "false",
        "enable.metrics.push": "false",
    }
    for store, path in (("truststore", settings.ca_file), ("keystore", settings.key_file)):
        if path:
            _read(path)
            client |= {f"ssl.{store}.type": "PEM", f"ssl.{store}.location": str(path.resolve())}
    if settings.user:
        password = (
            settings.password.get_secret_value() if settings.password else _read(settings.password_file)
        )
        module = "plain.PlainLoginModule" if settings.mechanism == "PLAIN" else "scram.ScramLoginModule"
        client["sasl.mechanism"] = settings.mechanism
        client["sasl.jaas.config"] = (
            f"org.apache.kafka.common.security.{module} required "
            f"username={_quoted(settings.user)} password={_quoted(password)};"
        )
    options = {f"kafka.{name}": value for name, value in client.items()}
    return options | {"maxOffsetsPerTrigger": str(settings.batch_messages)}


def _read(path: Path | None) -> str:
    try:
        return Path(path or "").read_text().rstrip("\r\n")
    except OSError as error:
        raise UsageError(f"Cannot read {path}, which the kafka settings name: {error.strerror}.") from None


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
