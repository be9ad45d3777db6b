"""The part of benchmarks/product.py that loads the server with 20 users, also while a night publishes.

The small site's patients are copied until there are twice as many as the large one has. The server, the users
and the publisher all run on this machine, on loopback.
"""

import http.client
import itertools
import multiprocessing
import random
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from harness import Bench, part

from oncorisk.core import schemas
from oncorisk.serving.web.access import SESSION_COOKIE, csrf_token
from oncorisk.serving.web.accounts import Accounts, Role
from oncorisk.warehouse.sql import Run, Warehouse, tables
from oncorisk.warehouse.sql.facts import PACKED
from oncorisk.warehouse.workspace import Workspace

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from web_clinic import bundles_of, serving, token_for

USERS = 20
PHASE_SECONDS = 15
TARGET_MS = 200
LONGEST_PUBLISH_SECONDS = 90
Timings = dict[str, list[float]]


def read_site(site: Workspace) -> tuple[Run, dict[str, pa.Table]]:
    people = tables.patients.select().where(tables.patients.c.run_key == tables.LIVE_KEY)
    people = people.add_columns(tables.charts.c.facts.label("packed"))
    with Warehouse.open(site) as warehouse, warehouse.reading() as connection:
        query = people.where(tables.same_patient(tables.patients, tables.charts))
        rows = [dict(row) for row in connection.execute(query).mappings()]
        run = warehouse.latest_run()
        if run is None:
            sys.exit(f"{site.root} has no published run.")
        return run, {
            "patients": pa.Table.from_pylist(rows, schemas.PATIENTS),
            "facts": pa.Table.from_pylist(rows, PACKED),
            "scores": warehouse.risk_scores().read_all(),
            "tasks": warehouse.worklist().read_all(),
        }


def publish(site: Workspace, workspace: Workspace, copies: int, night: int) -> None:
    run, shard = read_site(site)

    def shards() -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=workspace.root) as folder:
            for copy in range(copies):
                for name, table in shard.items():
                    ids = pc.binary_join_element_wise(table["patient_id"], str(copy), "-")
                    renamed = table.drop_columns("patient_id").append_column("patient_id", ids)
                    pq.write_table(renamed, Path(folder, f"{name}.parquet"), compression="none")
                yield Path(folder)

    began, cpu = time.monotonic(), time.process_time()
    with Warehouse.open(workspace) as warehouse:
        tonight = replace(run, run_id=f"night-{night}", as_of=run.as_of + timedelta(days=night))
        result = warehouse.publish(tonight, shards())
    print(
        f"Published {result.patients:,} patients and {result.open_tasks:,} open tasks in "
        f"{time.monotonic() - began:.0f} s ({time.process_time() - cpu:.0f} s of CPU)",
        flush=True,
    )


def timed(
    connection: http.client.HTTPConnection, url: str, headers: dict[str, str], body: bytes | None
) -> float:
    """Milliseconds to the last byte; NaN if the request failed."""
    began = time.perf_counter()
    try:
        connection.request("POST" if body else "GET", url, body, headers)
        response = connection.getresponse()
        response.read()
    except (OSError, http.client.HTTPException):
        connection.close()
        return np.nan
    return (
        1000 * (time.perf_counter() - began)
        if response.status == (303 if "/tasks/" in url else 200)
        else np.nan
    )


@dataclass(frozen=True)
class Team:
    address: str
    sessions: list[str]
    patient_ids: list[str]
    names: list[str]
    task_ids: list[int]

    def work(self, label: str, pause: float, going: Callable[[], bool]) -> None:
        timings: Timings = defaultdict(list)

        def navigate(user: int) -> None:
            chance, session = random.Random(f"{label} {user}"), self.sessions[user]
            headers = {
                "Cookie": f"{SESSION_COOKIE}={session}",
                "X-CSRF-Token": csrf_token(session),
                "Content-Type": "application/x-www-form-urlencoded",
            }
            connection = http.client.HTTPConnection(self.address, timeout=20)
            while going():
                time.sleep(chance.uniform(0, 2 * pause))
                kind, url, body = self._choose(chance)
                timings[kind].append(timed(connection, url, headers, body))

        began = time.monotonic()
        with ThreadPoolExecutor(USERS) as pool:
            list(pool.map(navigate, range(USERS)))
        report(label, timings, time.monotonic() - began)

    def _choose(self, chance: random.Random) -> tuple[str, str, bytes | None]:
        draw = chance.random()
        if draw < 0.45:
            return "patient", f"/patient?id={chance.choice(self.patient_ids)}", None
        if draw < 0.55:
            return "edit", f"/tasks/{chance.choice(self.task_ids)}", b"do=contact&choice=No+answer&note=Rang"
        if draw < 0.60:
            return "search", f"/?search={chance.choice(self.names)}", None
        lists = ["", "", "", "view=mine", "view=overdue", "view=changed", "page=2", "reason=echo_due"]
        return "list", f"/?{chance.choice(lists)}", None


def report(label: str, timings: Timings, seconds: float) -> None:
    print(f"\n{label}: {sum(map(len, timings.values())) / seconds:.1f} requests a second")
    for kind, values in sorted(timings.items()):
        p50, p95 = np.nanpercentile(values, [50, 95])
        verdict = f"  {p95 / TARGET_MS:.2f} of the target" if kind in ("list", "patient") else ""
        counts = f"{len(values):5} requests, {np.isnan(values).sum()} failed"
        print(f"  {kind:8}{counts}  p50 {p50:4.0f} ms  p95 {p95:4.0f} ms{verdict}")


def score_bundles(address: str, workspace: Workspace, export: Path, seconds: float) -> None:
    bundles = list(bundles_of(export).values())
    headers = {"Authorization": f"Bearer {token_for(workspace)}"}

    def post(until: float) -> list[float]:
        connection = http.client.HTTPConnection(address, timeout=60)
        wanted = itertools.takewhile(lambda _: time.monotonic() < until, itertools.cycle(bundles))
        return [timed(connection, "/api/score", headers, bundle) for bundle in wanted]

    warming = http.client.HTTPConnection(address, timeout=60)
    slowest = max(timed(warming, "/api/score", headers, bundle) for bundle in bundles)
    size = np.median(list(map(len, bundles))) / 1000
    print(
        f"\nBundles of one patient, median {size:.0f} kB. The slowest while models loaded: {slowest:.0f} ms"
    )
    for callers in (1, 4):
        began = time.monotonic()
        with ThreadPoolExecutor(callers) as pool:
            values = [each for found in pool.map(post, [began + seconds] * callers) for each in found]
        report(f"{callers} at once", {"bundle": values}, time.monotonic() - began)


def gather_team(address: str, workspace: Workspace) -> Team:
    with Warehouse.open(workspace) as warehouse:
        accounts, names = Accounts(warehouse), [f"navigator{number}" for number in range(USERS)]
        for name in names:
            accounts.add(name, Role.NAVIGATOR, None)
        sessions = [accounts.issue(name, "session", timedelta(hours=1)) for name in names]
        tasks = warehouse.worklist().read_all().to_pydict()
    surnames = [name.split()[-1] for name in tasks["name"] if name and name.isascii()]
    return Team(address, sessions, tasks["patient_id"], surnames, tasks["task_id"])


@part()
def load(bench: Bench) -> None:
    """The pages under 20 users, alone and while a night publishes, and posted Bundles."""
    site = Workspace.open(bench.site(bench.sizes[0]))
    copies = -(-2 * bench.patients // read_site(site)[1]["patients"].num_rows)

    def lasting(seconds: float) -> Callable[[], bool]:
        until = time.monotonic() + seconds
        return lambda: time.monotonic() < until

    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace.open(Path(folder))
        shutil.copytree(site.models, workspace.models)
        publish(site, workspace, copies, 0)
        with serving(workspace) as url:
            team = gather_team(urlsplit(url).netloc, workspace)
            team.work("20 users, a click a second each", 1, lasting(PHASE_SECONDS))
            team.work("20 users who never pause", 0, lasting(PHASE_SECONDS))
            spawn = multiprocessing.get_context("spawn")
            night = spawn.Process(target=publish, args=(site, workspace, copies, 1), daemon=True)
            night.start()
            in_time = lasting(LONGEST_PUBLISH_SECONDS)
            label = "20 users, a click a second each, while a night publishes"
            team.work(label, 1, lambda: night.exitcode is None and in_time())
            if night.exitcode != 0:
                print("The night failed, or had not finished in time.")
            night.terminate()
            night.join()
            score_bundles(team.address, workspace, bench.inputs.hospital(50), PHASE_SECONDS / 2)
