"""The steps from records to timelines. Spark puts shuffles between them; here they run in one process."""

from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from oncorisk.core.codes import CodeMap
from oncorisk.core.records import Kind
from oncorisk.features.directory import Directory, directory_entries
from oncorisk.features.identity import assign_patients, find_merges
from oncorisk.features.timelines import Timelines, build_timelines
from oncorisk.features.versions import VERSION_ORDER, Snapshots, latest_versions


def current_entities(entities: pa.Table, snapshots: Snapshots) -> pa.Table:
    return directory_entries(latest_versions(entities, snapshots))


def live_facts(facts: pa.Table, snapshots: Snapshots) -> pa.Table:
    """It reads only the columns in `versions.DECIDING`."""
    live = latest_versions(facts, snapshots).drop_columns(list(VERSION_ORDER))
    return live.filter(~pc.field("removed")) if pc.any(live["removed"]).as_py() else live


def current_facts(facts: pa.Table, snapshots: Snapshots, directory: Directory, merges: pa.Table) -> pa.Table:
    return assign_patients(live_facts(facts, snapshots), directory, merges)


def resolve(records: pa.Table, codes: CodeMap, zone: ZoneInfo, *, everyone: bool = False) -> Timelines:
    entities, facts = (records.filter(pc.field("kind") == kind.value) for kind in (Kind.ENTITY, Kind.FACT))
    directory = Directory(ds.dataset(current_entities(entities, {})))
    merges = find_merges(directory)
    rows = current_facts(facts, {}, directory, merges).filter(pc.field("patient_id").is_valid())
    return build_timelines(rows, directory, merges, codes, zone, everyone=everyone)
