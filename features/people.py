"""Who the patients are: their demographics after merges, and their deaths."""

from collections import defaultdict
from zoneinfo import ZoneInfo

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from oncorisk.core.records import Demographics, Domain, Mode, Origin
from oncorisk.core.schemas import PATIENTS, TIMELINE
from oncorisk.features.columns import distinct, joined, looked_up, patient_key, with_columns
from oncorisk.features.directory import Directory
from oncorisk.features.identity import demographics_of
from oncorisk.features.instants import FIRST_YEAR, LAST_YEAR, parse_instants

_UNKNOWN = Demographics()
# The middle of a partial birth date is wrong by half as much as either end.
_MIDDLE = {len("2020"): "-07-01", len("2020-01"): "-15"}


def describe_patients(
    keys: pa.Table, directory: Directory, merges: pa.Table, zone: ZoneInfo
) -> tuple[pa.Table, pa.Table]:
    """The PATIENTS with each `source` and `patient_id`, and a TIMELINE row for each death."""
    keys = keys.sort_by([("source", "ascending"), ("patient_id", "ascending")])
    names = patient_key(keys)
    folded = merges.filter(pc.is_in(joined(merges["source"], merges["survivor"]), names))
    found = directory.find_live(
        Domain.PATIENT, pa.chunked_array([*names.chunks, *folded["name"].chunks], pa.string()), "detail"
    )
    # One id can have records of several types, such as a registry's beside the hospital's. The fullest leads.
    details = defaultdict(list)
    for name, detail in sorted(
        zip(found["name"].to_pylist(), found["detail"].to_pylist(), strict=True), key=_fullest
    ):
        details[name].append(demographics_of(detail))
    other_ids = defaultdict(list)
    for row in folded.to_pylist():
        other_ids[row["source"], row["survivor"]].append(row["id"])

    people = []
    for key in keys.to_pylist():
        source, ids = key["source"], other_ids[key["source"], key["patient_id"]]
        records = [record for each in (key["patient_id"], *ids) for record in details[f"{source}\x1f{each}"]]
        people.append(key | _combined(records) | {"merged_ids": ids})
    patients = pa.Table.from_pylist(
        people, PATIENTS.set(PATIENTS.get_field_index("born"), pa.field("born", pa.string()))
    )
    references = pa.array([person["clinician_reference"] for person in people], pa.string())
    clinicians = _clinicians(joined(keys["source"], references), directory)
    patients = with_columns(patients, clinician=pc.coalesce(patients["clinician"], clinicians))
    return patients.cast(PATIENTS), _deaths(
        [person for person in people if person["deceased"] or person["died"]], zone
    )


def clinician_visits(rows: pa.Table, directory: Directory) -> pa.ChunkedArray:
    """The name of each encounter's clinician."""
    index, named = distinct(rows.select(["source", "target"]))
    return pc.coalesce(_clinicians(joined(*named.columns), directory).take(index), rows["text"])


def _clinicians(references: pa.ChunkedArray, directory: Directory) -> pa.ChunkedArray:
    """A role that gives no name has its practitioner's."""
    found = directory.find_live(Domain.PRACTITIONER, references, "source", "target", "text")
    holders = joined(found["source"], found["target"])
    theirs = looked_up(holders, directory.find_live(Domain.PRACTITIONER, holders, "text"), "text")
    return looked_up(references, with_columns(found, text=pc.coalesce(found["text"], theirs)), "text")


def _fullest(entry: tuple[str, str]) -> tuple[int, str]:
    return -len(entry[1]), entry[1]


def _combined(records: list[Demographics]) -> dict:
    """The survivor's values, with gaps filled from the records merged into hers."""
    person = msgspec.structs.asdict(records[0] if records else _UNKNOWN)
    for other in records[1:]:
        person = {name: value or getattr(other, name) for name, value in person.items()}
    if born := person["born"]:
        person["born"] = born[:10] + _MIDDLE.get(len(born), "") if FIRST_YEAR < born < LAST_YEAR else None
    return person


def _deaths(dead: list[dict], zone: ZoneInfo) -> pa.Table:
    constant = {"concept": "death", "mode": Mode.DONE.value, "origin": Origin.STRUCTURED.value}
    rows = [
        {
            "source": each["source"],
            "patient_id": each["patient_id"],
            "record": f"Patient/{each['patient_id']}",
        }
        | constant
        for each in dead
    ]
    died = parse_instants(pa.array([each["died"] for each in dead], pa.string()), zone)
    return with_columns(pa.Table.from_pylist(rows, TIMELINE), time=died, known=died)
