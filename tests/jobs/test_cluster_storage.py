"""A workspace and extracts on S3, with the engines on this machine."""

# ruff: noqa: F811  (the fixtures are imported)

import gzip

import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from bulk_builders import connected, ehr, held, pull, waits  # noqa: F401
from cluster_builders import bucket, s3_server, s3_workspace  # noqa: F401
from command_line import Site, without
from resources import cancer, ldl, ndjson, patient
from web_builders import free_port, postgres_server, postgres_url  # noqa: F401

from oncorisk.core import storage
from oncorisk.core.codes import CodeMap
from oncorisk.core.errors import OncoriskError, UsageError, WorkspaceBusyError
from oncorisk.core.records import Kind
from oncorisk.core.s3 import StoreError
from oncorisk.ingest.landing import Landing
from oncorisk.jobs.ingest import load
from oncorisk.jobs.simulate import simulate
from oncorisk.serving.bundles import BundleScorer
from oncorisk.warehouse import locks
from oncorisk.warehouse.records import Records
from oncorisk.warehouse.registry import Manifest, Registry
from oncorisk.warehouse.scratch import private_scratch
from oncorisk.warehouse.sql import Warehouse
from oncorisk.warehouse.workspace import Workspace

pytestmark = pytest.mark.services
HER = "patient-to-forget"


def facts(workspace):
    rows = Records(workspace).read(Kind.FACT).drop_columns(["file", "version_time"])
    return sorted(map(repr, rows.to_pylist()))


@pytest.mark.parametrize("format", ["fhir", "omop", "csv"])
def test_an_extract_on_s3_gives_the_records_that_it_gives_on_disk(format, workspace, s3_workspace, tmp_path):
    simulate(extract := tmp_path / "extract", patients=8, format=format, cores=1)
    for file in [*extract.glob("Observation*.ndjson"), *extract.glob("measurement.csv")]:
        file.with_name(f"{file.name}.gz").write_bytes(gzip.compress(file.read_bytes()))
        file.unlink()
    (extract / "upload.ndjson.part").write_text("{")
    storage.copy_tree(extract, s3_workspace.root.parent / "night 1")

    here = load(workspace, [extract])
    there = load(s3_workspace, [s3_workspace.root.parent])  # the workspace itself is passed over

    assert facts(s3_workspace) == facts(workspace) != []
    assert (there.counts, there.problems, there.loaded) == (here.counts, here.problems, here.loaded)
    assert load(s3_workspace, [f"{s3_workspace.root.parent}/night 1/"]).loaded == 0


def test_a_landing_folder_on_s3_offers_new_and_replaced_objects(bucket, workspace):
    landing, file = (
        Landing(bucket / "in", workspace.settings, exclude=workspace.root),
        bucket / "in" / "a.ndjson",
    )
    assert landing.arrivals().files == []
    for value in (150, 151):
        file.write_bytes(ndjson([ldl("a", value)]))
        assert [each.path for each in landing.arrivals().files] == [file]
        assert landing.arrivals().files == []


def test_forget_leaves_nothing_of_her_even_in_a_bucket_that_keeps_versions(s3_workspace, site, tmp_path):
    bucket = s3_workspace.root.parent
    bucket.call("put_bucket_versioning", VersioningConfiguration={"Status": "Enabled"})
    resources = [patient(HER), cancer(HER), patient("stays"), cancer("stays")]
    (extract := tmp_path / "extract.ndjson").write_bytes(ndjson(resources))
    on_s3 = Site(s3_workspace.root)
    on_s3("run", extract)
    cut_short = bucket.call("create_multipart_upload", Key="site/tables/records/kind=fact/cut-short.parquet")

    def objects_that_name_her():
        found = set()
        for version in (
            each for page in bucket.pages("list_object_versions") for each in page.get("Versions", ())
        ):
            content = bucket.call("get_object", Key=version["Key"], VersionId=version["VersionId"])[
                "Body"
            ].read()
            text = repr(
                pq.read_table(pa.BufferReader(content)).to_pylist() if content[:4] == b"PAR1" else content
            )
            found |= {version["Key"].split("/")[1]} if HER in text else set()
        return found

    assert objects_that_name_her() == {"tables", "scratch"}
    on_s3("forget", HER, "--yes")

    assert objects_that_name_her() == set()
    assert not any(
        page.get("DeleteMarkers") for page in (bucket / "site/tables").pages("list_object_versions")
    )
    assert cut_short["UploadId"] not in repr(list(bucket.pages("list_multipart_uploads")))
    on_s3("run", extract, "--snapshot", "--source", "default", "--accept-changes")
    assert {row["patient_id"] for row in on_s3.table("risk_scores")} == {"stays"}
    assert "stays" in on_s3("explain", "stays").out
    assert without(on_s3.table("timeline"))
    posted, _ = BundleScorer(s3_workspace).score(ndjson(resources[2:]))
    assert len(posted) == len(on_s3.table("risk_scores"))
    assert "with versioning" in on_s3("doctor").out
    assert str(s3_workspace.root) in on_s3("status").out


def test_a_pull_remembers_its_place_on_s3_and_keeps_no_download(s3_workspace, workspace, ehr, postgres_url):
    ehr.chart(patient(), cancer(), ldl("a", 100))
    settings = connected(workspace, ehr).settings_file.read_text()
    s3_workspace.settings_file.write_text(f'warehouse.url = "{postgres_url}"\n{settings}')
    for _ in range(2):
        pull(Workspace.open(s3_workspace.root))

    assert held(s3_workspace)["Observation/a"] == 100
    assert ["_since" in request.query for request in ehr.seen("kickoff")] == [False, True]
    assert [path.name for path in storage.files_under(s3_workspace.root / "pull")] == ["state.json"]


def test_a_site_s_own_codes_are_read_from_s3(s3_workspace, workspace):
    for each in (workspace, s3_workspace):
        each.local_codes.write_text("system,code,concept\nurn:lab,L1,ldl\n")
    here, there = (CodeMap.load(each.local_codes).fingerprint for each in (workspace, s3_workspace))
    assert here == there != CodeMap.load().fingerprint


def test_locks_exclude_and_share_as_on_a_disk(s3_workspace):
    with locks.run_lock(s3_workspace), pytest.raises(WorkspaceBusyError), locks.between_runs(s3_workspace):
        pass
    with (
        locks.reading_lock(s3_workspace),
        locks.reading_lock(s3_workspace),
        pytest.raises(WorkspaceBusyError),
        locks.between_readers(s3_workspace),
    ):
        pass
    with locks.run_lock(s3_workspace), locks.between_readers(s3_workspace):
        pass


def test_a_command_that_has_lost_its_lock_commits_nothing(s3_workspace, postgres_url, tmp_path):
    (extract := tmp_path / "extract.ndjson").write_bytes(ndjson([patient(), cancer()]))
    registry = Registry(s3_workspace.models)
    with (
        Warehouse.open(s3_workspace) as warehouse,
        locks.run_lock(s3_workspace),
        registry.draft("x") as draft,
    ):
        with psycopg.connect(postgres_url) as admin:
            admin.execute("SELECT pg_terminate_backend(pid, 60000) FROM pg_locks WHERE locktype = 'advisory'")
        for commit in (
            lambda: load(s3_workspace, [extract]),
            lambda: registry.register("x", draft, Manifest(1, False, "")),
            lambda: warehouse.audit("someone", "something"),
        ):
            with pytest.raises(OncoriskError, match="lock was lost"):
                commit()
    assert (Records(s3_workspace).version, registry.names()) == (None, [])
    assert load(s3_workspace, [extract]).version == 0


def test_only_the_scratch_of_a_killed_command_is_wiped(s3_workspace):
    (killed := s3_workspace.scratch / "oncorisk-killed" / "shard").write_text("")
    with private_scratch(s3_workspace) as running:
        (running / "shard").write_text("")
        with private_scratch(s3_workspace):
            assert (killed.exists(), (running / "shard").exists()) == (False, True)
    assert storage.files_under(s3_workspace.scratch) == {}


def test_what_is_wrong_with_the_store_is_named(bucket, monkeypatch, tmp_path):
    with pytest.raises(UsageError, match="needs PostgreSQL"):
        Workspace.open(f"{bucket}/site").settings  # noqa: B018
    with pytest.raises(UsageError, match="gs:// cannot be used"):
        Workspace.open("gs://bucket/site")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(UsageError, match="refused"):
        Workspace.open(f"{bucket}/site")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    with pytest.raises(StoreError, match="Check that the store is up"):
        Workspace.open(f"{bucket}/site")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(UsageError, match="No AWS credentials"):
        Workspace.open(f"{bucket}/site")
