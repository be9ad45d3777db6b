"""Starting Spark: once per command, on this machine or on a cluster."""

import os
import shutil
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from py4j.protocol import Py4JJavaError
from pyspark import RDD, SparkConf, SparkContext
from pyspark.errors import PySparkRuntimeError
from pyspark.java_gateway import launch_gateway

from oncorisk.core.errors import OncoriskError, UsageError
from oncorisk.jobs import shipping
from oncorisk.jobs.prerequisites import is_submitted, require_java
from oncorisk.jobs.progress import report

T = TypeVar("T")
_FOR_THE_JVM = ("spark.master", "spark.driver.", "spark.jars")
_EVERYWHERE = {
    "spark.app.name": "oncorisk",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    # Spark remembers these even with its UI off, and a stream would fill them for hours.
    "spark.ui.retainedJobs": "20",
    "spark.ui.retainedStages": "20",
    "spark.ui.retainedTasks": "1000",
    "spark.sql.ui.retainedExecutions": "20",
    "spark.shuffle.compress": "false",  # what we shuffle is compressed already
    "spark.executorEnv.OPENBLAS_NUM_THREADS": "1",
    # Handing freed memory back between a task's steps, only to fault it in again, costs a sixth of its time.
    "spark.executorEnv.MIMALLOC_PURGE_DELAY": "10000",
    "spark.executorEnv.MALLOC_TRIM_THRESHOLD_": str(256 << 20),
    "spark.executorEnv.MALLOC_MMAP_THRESHOLD_": str(32 << 20),
}


@contextmanager
def start_spark(scratch: Path, cores: int, properties: Mapping[str, str] = {}) -> Iterator[SparkContext]:
    """On this machine alone, and on loopback."""
    os.environ.update(
        SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="localhost", PYSPARK_PYTHON=sys.executable
    )
    ours = {
        "spark.master": f"local[{cores}]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": f"{768 + 256 * cores}m",
        # The JVM only schedules and moves bytes, so a quick start matters more than its best code.
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData",
    }
    with _started(scratch, ours | dict(properties)) as spark:
        yield spark


@contextmanager
def join_spark(scratch: Path, properties: Mapping[str, str], patience: float) -> Iterator[SparkContext]:
    """On a cluster, once a worker has our package and has shown that it can run it."""
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    with ExitStack() as stack:
        try:
            spark = stack.enter_context(_started(scratch, properties))
            package = shipping.copy_package(scratch)
            # The files are unpacked into a folder that Spark puts on each worker's import path.
            spark.addArchive(f"{shutil.make_archive(str(package), 'zip', package)}#{package.name}")
            reports = _first_job(spark, partial(shipping.differences, shipping.needs()), patience)
        except Py4JJavaError as error:  # nothing has touched patient data yet, so its text can be shown
            raise OncoriskError(
                "The Spark cluster cannot be used. Check that its master is up, and that its workers run "
                f"this machine's image. {_first_words(error)}"
            ) from None
        if complaint := shipping.complaint("Spark", reports):
            raise UsageError(complaint)
        yield spark


def _first_job(spark: SparkContext, function: Callable[[Any], T], patience: float) -> list[T]:
    """Spark itself would wait for workers for ever."""
    (deadline := threading.Timer(patience, spark.cancelAllJobs)).start()
    try:
        distribute(spark, [None]).map(function).collect()
    except Py4JJavaError:
        if deadline.is_alive() and not deadline.finished.wait(1):
            raise
        raise OncoriskError(
            f"No Spark worker took a task within {patience:g} s (engines.start_seconds). Check that the "
            "cluster has free cores and memory, and that its workers can reach this machine."
        ) from None
    finally:
        deadline.cancel()
    return distribute(spark, range(spark.defaultParallelism)).map(function).collect()


@contextmanager
def _started(scratch: Path, properties: Mapping[str, str]) -> Iterator[SparkContext]:
    scratch.mkdir(parents=True, exist_ok=True)
    properties = _EVERYWHERE | dict(properties)
    if is_submitted():
        SparkContext._ensure_initialized()
        gateway, conf = None, SparkConf()
    else:
        require_java()
        os.environ["SPARK_LOCAL_DIRS"] = str(scratch)
        # These go on the JVM's command line, which other users can read, so they are only what it needs.
        for_jvm = [pair for pair in properties.items() if pair[0].startswith(_FOR_THE_JVM)]
        gateway = _launch(SparkConf(loadDefaults=False).setAll(for_jvm), scratch / "jvm.log")
        conf = SparkConf(loadDefaults=False)
    conf.setAll([pair for pair in properties.items() if not conf.contains(pair[0])])
    try:
        with SparkContext(conf=conf, gateway=gateway) as spark:
            yield spark
    finally:
        if gateway:
            _end_jvm(gateway)


def _launch(conf: SparkConf, log: Path) -> Any:
    """Spark's log can quote a failed task's data, so it goes to scratch. The driver reports failures."""
    try:
        with log.open("w") as output:
            return launch_gateway(conf, {"stdout": output, "stderr": output})
    except PySparkRuntimeError:
        raise UsageError(f"Spark's Java process did not start: {log.read_text()[-1000:]}") from None


def _end_jvm(gateway: Any) -> None:
    """Stopping Spark keeps the JVM and its memory. The JVM exits when its stdin closes."""
    gateway.shutdown()
    SparkContext._gateway = SparkContext._jvm = None
    gateway.proc.stdin.close()
    gateway.proc.wait()


def _first_words(error: Py4JJavaError) -> str:
    return str(error).split("\n\tat ")[0]


def distribute(spark: SparkContext, items: Sequence[T]) -> "RDD[T]":
    """One partition per item."""
    return spark.parallelize(items, max(len(items), 1))


def map_on(spark: SparkContext, function: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
    """Run one Spark task per item and return the results in order, so keep the results small."""
    return collect(distribute(spark, items).map(function)) if items else []


def collect(rdd: "RDD[T]") -> list[T]:
    """Collect while moving the progress bar. A worker's OncoriskError is raised here as itself."""
    tracker = rdd.context.statusTracker()
    with ThreadPoolExecutor(1) as thread:
        job = thread.submit(rdd.mapPartitions(_errors_as_values).collect)
        try:
            while wait([job], timeout=0.5).not_done:
                for stage in filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds())):
                    report(stage.numCompletedTasks, stage.numTasks)
        except BaseException:
            rdd.context.cancelAllJobs()
            raise
    try:
        results: list[Any] = job.result()
    except Py4JJavaError as error:
        # Its text lives in the JVM, which will have stopped by the time that it is printed.
        raise RuntimeError(_first_words(error)) from None
    for result in results:
        if isinstance(result, OncoriskError):
            raise result
    return results


def _errors_as_values(results: Iterable[T]) -> Iterator[T | OncoriskError]:
    try:
        yield from results
    except OncoriskError as error:
        yield error
