"""Time, CPU and memory of a process and all that it starts."""

import os
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Thread

import numpy as np
import psutil

ROLES = DRIVER, JVM, WORKERS = "driver", "JVM", "workers"
BETWEEN = "between the stages"
_STAGE = re.compile(r"(.+) \((\d+\.\d) s\)")


@dataclass(frozen=True)
class Reading:
    time: float
    cpu: Counter[str]  # seconds so far, by role
    megabytes: Counter[str]  # resident, so a page that two processes share counts twice


@contextmanager
def watching(pid: int) -> Iterator[list[Reading]]:
    root, done = psutil.Process(pid), Event()
    readings: list[Reading] = []
    spent: dict[int, tuple[str, float]] = {}  # keeps the processes that have ended

    def read() -> None:
        megabytes: Counter[str] = Counter()
        with suppress(psutil.Error):
            for each in (root, *root.children(recursive=True)):
                with suppress(psutil.Error), each.oneshot():
                    role = DRIVER if each is root else JVM if each.name() == "java" else WORKERS
                    spent[each.pid] = role, sum(each.cpu_times()[:2])
                    megabytes[role] += each.memory_info().rss >> 20
        cpu: Counter[str] = Counter()
        for role, seconds in spent.values():
            cpu[role] += seconds
        readings.append(Reading(time.monotonic(), cpu, megabytes))

    def watch() -> None:
        while not done.wait(0.05 if len(readings) < 20 else 0.25):
            read()

    read()
    (watcher := Thread(target=watch, daemon=True)).start()
    try:
        yield readings
    finally:
        done.set()
        watcher.join()


def peak_megabytes(readings: Sequence[Reading], roles: Sequence[str] = ROLES) -> int:
    return max(sum(reading.megabytes[role] for role in roles) for reading in readings)


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu: float
    readings: list[Reading]
    said: list[tuple[float, str]]  # each line of stderr, with the time when it came

    def megabytes(self, *roles: str) -> int:
        return peak_megabytes(self.readings, roles or ROLES)

    def stages(self) -> dict[str, Counter[str]]:
        """Each stage's `wall` seconds and CPU seconds by role. A moment counts for one stage only."""
        times = [reading.time for reading in self.readings]
        found: dict[str, Counter[str]] = {}
        counted = times[0]
        for end, line in self.said:
            if match := _STAGE.fullmatch(line):
                start, counted = max(end - float(match[2]), counted), end
                stage = found.setdefault(match[1], Counter())
                stage["wall"] += end - start
                for role in ROLES:
                    before, after = np.interp([start, end], times, [each.cpu[role] for each in self.readings])
                    stage[role] += after - before
        whole = Counter(self.readings[-1].cpu, wall=self.seconds)
        return found | {BETWEEN: whole - sum(found.values(), Counter())}

    @property
    def seconds_once_started(self) -> float:
        """Without the stages in which the command waits for Spark or Ray to start."""
        stages = self.stages()
        if not (starting := [stages[name]["wall"] for name in stages if name.startswith("Starting ")]):
            sys.exit("The command named no stage that starts an engine, so start-up cannot be left out.")
        return self.seconds - sum(starting)


def measure(*command: object, out: Path | None = None) -> Cost:
    """Run a command to its end. One that fails stops the benchmark."""
    words = list(map(str, command))
    with Path(out or os.devnull).open("wb") as stdout:
        began, before = time.monotonic(), sum(os.times()[2:4])
        with (
            subprocess.Popen(words, stdout=stdout, stderr=subprocess.PIPE, text=True) as process,
            watching(process.pid) as readings,
        ):
            said = [(time.monotonic(), line.rstrip()) for line in process.stderr or ()]
            process.wait()
            seconds = time.monotonic() - began
    if process.returncode:
        last_words = "\n".join(line for _, line in said[-25:])
        sys.exit(f"{' '.join(words)} ended with {process.returncode}:\n{last_words}")
    # The kernel's total lacks the workers that nobody waited for, and the readings lack the last moments.
    return Cost(seconds, max(sum(os.times()[2:4]) - before, readings[-1].cpu.total()), readings, said)
