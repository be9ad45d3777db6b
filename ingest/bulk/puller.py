"""One pull: the exports that it takes, in an order that can stop anywhere and go on."""

import errno
from collections import Counter
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

from oncorisk.core.errors import OncoriskError, UsageError
from oncorisk.core.settings.bulk import PullSettings
from oncorisk.ingest.bulk import export
from oncorisk.ingest.bulk.export import ExportFailedError, Selection
from oncorisk.ingest.bulk.files import Files
from oncorisk.ingest.bulk.refusals import Issue, RefusedError, is_passing
from oncorisk.ingest.bulk.server import Server
from oncorisk.ingest.bulk.state import Job, Purpose, State

_QUOTED = 20

# Commits a folder of records and returns what was wrong with it. The flag says that it should omit nothing.
Load = Callable[[Path, bool], list[str]]


class Puller:
    """The caller sees to it that only one works with these files and this state."""

    def __init__(
        self, server: Server, settings: PullSettings, files: Files, state: Path, load: Load, *, accept: bool
    ) -> None:
        self._server, self._settings, self._load, self._accept = server, settings, load, accept
        self._files, self._path = files, state
        for draft in state.parent.glob("*.draft"):  # a killed pull was saving it
            draft.unlink()
        self._selection = Selection.of(server.base, settings)
        self.state = State.load(self._path) or State(self._selection)
        self.problems: list[str] = []

    @property
    def is_unfinished(self) -> bool:
        return bool(self.state.job and self.state.job.purpose != Purpose.DONE)

    def pull(self, *, full: bool = False, restart: bool = False) -> None:
        self._drop_what_is_stale(full=full, restart=restart)
        if self.is_unfinished:
            self._server.say("Going on with the export that an earlier pull left.")
            try:
                self._go_on(full)
                return
            except ExportFailedError as error:
                self._server.say(f"{error} Starting anew.")
        self._go_on(full)

    def _go_on(self, full: bool) -> None:
        left = self.state.job.purpose if self.state.job and self.is_unfinished else None
        if left == Purpose.EVERYTHING or full or not self.state.loaded_up_to:
            self._export(Purpose.EVERYTHING)
            return
        if self._settings.group and left != Purpose.CHANGES:
            try:
                self._catch_up_on_new_members()
            except (RefusedError, ExportFailedError) as error:
                if self.is_unfinished or (left and isinstance(error, ExportFailedError)):
                    raise
                self.problems.append(f"New members of the group may lack their history. {error}")
        self._export(Purpose.CHANGES)

    def _drop_what_is_stale(self, *, full: bool, restart: bool) -> None:
        earlier, job = self.state.selection, self.state.job
        changed = earlier != self._selection
        if job and (
            changed or restart or job.purpose == Purpose.DONE or (full and job.purpose != Purpose.EVERYTHING)
        ):
            self._close()
        if changed:
            self._server.say("The server, group or types have changed, so this pull is a full one.")
            self.state = State(self._selection)

    def _catch_up_on_new_members(self) -> None:
        """`_since` hides the past of someone who has just joined, so hers is asked for apart."""
        if not self.is_unfinished:
            self._start(Purpose.ROSTER, export.kick_off(self._server, self._selection.only_patients()))
        if self.state.job and self.state.job.purpose == Purpose.ROSTER:
            self._fetch()
            roster = {self.state.member(each): each for each in self._files.patient_ids()}
            self._settled(self._shortcomings())
            self._close()
            new = sorted(roster[member] for member in roster.keys() - self.state.members)
            self._save(members=self.state.members.intersection(roster))
            if not new:
                return
            self._server.say(f"New members of the group: {len(new):,}.")
            self._start(Purpose.HISTORY, self._kick_off_for(new), frozenset(roster))
        job = self._fetch()
        if self._settled(self._commit(complete=False)):
            self.state.members = job.members
        self._close()

    def _kick_off_for(self, patients: list[str]) -> str:
        try:
            return export.kick_off(self._server, self._selection, patients=patients)
        except RefusedError as refusal:
            if is_passing(refusal.status, refusal.issues):
                raise
            self._server.say("The server will not export chosen patients, so asking for the whole group.")
            return export.kick_off(self._server, self._selection)

    def _export(self, purpose: Purpose) -> None:
        everything = purpose == Purpose.EVERYTHING
        if not self.is_unfinished:
            last, overlap = self.state.loaded_up_to, timedelta(minutes=self._settings.overlap_minutes)
            since = None if everything or not last else last - overlap
            self._server.say(
                f"Asking for changes since {since:%F %T} UTC." if since else "Asking for all records."
            )
            self._start(purpose, export.kick_off(self._server, self._selection, since=since))
        self._fetch()
        if self._settled(self._commit(complete=everything)):
            self.state.loaded_up_to = self._files.manifest.transaction_time
            if everything and self._settings.group:
                self.state.members = frozenset(map(self.state.member, self._files.patient_ids()))
        self._close()

    def _start(self, purpose: Purpose, url: str, members: frozenset[str] = frozenset()) -> None:
        self._files.remove()
        self._save(job=Job(purpose, url, members))

    def _fetch(self) -> Job:
        job = self.state.job
        assert job
        try:
            self._files.fetch(self._server, job.url)
        except ExportFailedError:
            self._close()
            raise
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):  # no fault of the settings, and worth a retry
                raise
            raise UsageError(f"Cannot write in {self._files.folder}: {error.strerror}.") from None
        return job

    def _commit(self, *, complete: bool) -> list[str]:
        lacking = self._shortcomings()
        return lacking + self._load(self._files.records, complete and not lacking)

    def _shortcomings(self) -> list[str]:
        failures: Counter[str] = Counter()
        remarks = 0
        examples: list[Issue] = []
        for issue in self._files.issues():
            failures.update([issue.kind] if issue.is_failure else [])
            remarks += not issue.is_failure
            if self._server.quote and len(examples) < _QUOTED:
                examples.append(issue)
        for issue in examples:
            self._server.say(f"The server says ({issue.kind}): {self._server.words([issue])}")
        if remarks:
            self._server.say(f"Warnings and notes from the server: {remarks:,}.")
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in failures.most_common(5))
        missing = self._files.manifest.missing
        found = (
            [f"The server reports errors ({kinds}); --server-messages shows its words."] if failures else []
        )
        return found + ([f"Files that the server lists and does not have: {missing:,}."] if missing else [])

    def _settled(self, problems: list[str]) -> bool:
        self.problems += problems
        return self._accept or not problems

    def _close(self) -> None:
        """One write records what was loaded and that the job is over. The files and the job then go."""
        assert self.state.job
        self._save(job=Job(Purpose.DONE, self.state.job.url))
        self._files.remove()
        try:
            export.delete(self._server, self.state.job.url)
        except OncoriskError as error:
            self._server.say(f"{error} It may refuse a new export until that one expires.")
        else:
            self._save(job=None)

    def _save(self, **changes: object) -> None:
        for name, value in changes.items():
            setattr(self.state, name, value)
        self.state.save(self._path)
