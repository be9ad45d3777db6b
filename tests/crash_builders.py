"""Commands to interrupt, what each gives when left alone, and what a reader may see meanwhile."""

import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import takewhile
from pathlib import Path
from unittest.mock import patch

import psutil
import pyarrow as pa
import tripwire
from command_line import Site, without

from oncorisk.core.records import Kind
from oncorisk.jobs.stream_signals import Signals
from oncorisk.warehouse import history
from oncorisk.warehouse.records import Records
from oncorisk.warehouse.registry import Registry
from oncorisk.warehouse.sql import Warehouse
from oncorisk.warehouse.workspace import Workspace

_RECORD = ["source", "type", "id", "part", "removed", "value"]
# Left to themselves, Ray's agents stay for 60.
_SECONDS_TO_GO = 40


@dataclass
class Command:
    """A command line, and a workspace that is ready for it."""

    folder: Path
    arguments: list

    @property
    def workspace(self):
        return Workspace.open(self.folder)

    def finish(self, code=0):
        """Run it on the test run's engines. A stream stops where it would first wait for more."""
        with patch.object(Signals, "wait", Signals.stop):
            return Site(self.folder)(*self.arguments, code=code)

    def trip(self, *wire):
        """Run it as a process with engines of its own, and see that nothing outlives it."""
        log = self.folder.parents[1] / "log"
        line = [sys.executable, "-P", tripwire.__file__, *wire, "--workspace", self.folder, *self.arguments]
        with log.open("w") as output:
            process = subprocess.Popen(
                list(map(str, line)), stdout=output, stderr=output, cwd=log.parent, start_new_session=True
            )
        try:
            code, deadline = process.wait(900), time.monotonic() + _SECONDS_TO_GO
            while self._leftovers(process) and time.monotonic() < deadline:
                time.sleep(0.5)
            assert not (left := self._leftovers(process)), left
        finally:
            for each in self._leftovers(process):
                with suppress(psutil.NoSuchProcess):
                    each.kill()
        links = Path("/tmp").glob("or*/r")
        assert not [link for link in links if Path(os.path.realpath(link)).is_relative_to(self.folder)]
        return code, log.read_text()

    def _leftovers(self, process):
        found = []
        for each in psutil.process_iter():
            with suppress(psutil.Error, ProcessLookupError):
                ours = os.getsid(each.pid) == process.pid or f"{self.folder}/" in " ".join(each.cmdline())
                if ours and each.status() != psutil.STATUS_ZOMBIE:
                    found.append(each)
        return found


def copied(template, folder, *arguments):
    return Command(shutil.copytree(template, folder), list(arguments))


class Reader:
    """Looks at a workspace as the server and the exports do. Each part is a snapshot of its own."""

    def __init__(self, workspace):
        self._workspace, self._warehouse = workspace, Warehouse.open(workspace)

    def close(self):
        self._warehouse.close()

    def look(self):
        warehouse, registry = self._warehouse, Registry(self._workspace.models)
        live = warehouse.latest_run()
        versions = [registry.get(name, each) for name in registry.names() for each in registry.versions(name)]
        return {
            "scores": _as_text(warehouse.risk_scores().read_all(), "run_id"),
            "worklist": _as_text(warehouse.worklist().read_all(), "run_id", "task_id"),
            "rows of history": live and len(history.read(self._workspace, "risk_scores", live.run_id)),
            "records": _records(self._workspace),
            "models": {_weights(each) for each in versions},
            "in service": [_weights(each) for each in map(registry.serving, registry.names()) if each],
        }


def _as_text(table, *left_out):
    rows = table.to_pylist()
    return without([{name: str(value) for name, value in row.items()} for row in rows], *left_out)


def _records(workspace):
    """Every version, so that a record which was loaded twice shows."""
    records = Records(workspace)
    rows = pa.concat_tables(records.read(kind, _RECORD) for kind in (Kind.ENTITY, Kind.FACT, Kind.QUARANTINE))
    return rows.sort_by([(name, "ascending") for name in _RECORD])


def _weights(model):
    """A model's files, without those that tell when it was made. Equal weights give equal predictions."""
    dated = ("manifest.json", "report.html")
    files = sorted(model.folder.iterdir())
    return tuple((each.name, each.name in dated or sha256(each.read_bytes()).digest()) for each in files)


@dataclass
class Rehearsal:
    """The uninterrupted command: its steps, and what is seen before it, between its commits and after it."""

    steps: list = field(default_factory=list)
    wholes: list = field(default_factory=list)

    @classmethod
    def of(cls, command):
        self, reader = cls(), Reader(command.workspace)

        def note(step):
            self.steps.append(step)
            if step.partition("#")[0] == "records.Records.commit":
                self.wholes.append(reader.look())

        self.wholes.append(reader.look())
        with tripwire.at_each_step(note):
            command.finish()
        self.wholes.append(reader.look())
        reader.close()
        # A stream that is left alone never takes the steps that end it.
        self.steps = list(takewhile("stream_signals.Signals.stop#1".__ne__, self.steps))
        assert self.wholes[0] != self.wholes[-1]
        return self

    @property
    def moments(self):
        """A function's first two calls, so that a long loop does not crowd out the rest.

        The history is written beside the other steps, in no fixed order with them.
        """
        return [
            step for step in self.steps if step.endswith(("#1", "#2")) and not step.startswith("history.")
        ]

    def next_after(self, step, function):
        return next(each for each in self.steps[self.steps.index(step) :] if each.startswith(f"{function}#"))

    def torn(self, seen):
        return [part for part in seen if all(seen[part] != whole[part] for whole in self.wholes)]

    @contextmanager
    def holding_to_it(self, command, *, while_away=()):
        """Only wholes may be seen while the block interrupts the command, and a repeat must set all right."""
        reader, done = Reader(command.workspace), threading.Event()

        def poll():
            while not done.wait(0.5):
                with suppress(*while_away):
                    assert not (torn := self.torn(reader.look())), torn

        with ThreadPoolExecutor(1) as thread:
            polling = thread.submit(poll)
            try:
                yield
                assert not (torn := self.torn(reader.look())), torn
                command.finish()
            finally:
                done.set()
        polling.result()
        seen = reader.look()
        reader.close()
        assert not (wrong := [part for part in seen if seen[part] != self.wholes[-1][part]]), wrong
        litter = [*command.folder.glob("scratch/*"), *command.folder.rglob("*.draft")]
        assert not litter, litter
