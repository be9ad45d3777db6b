"""What a MEDS code means, from its spelling and the dataset's metadata."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from oncorisk.core import storage
from oncorisk.core.errors import InputError
from oncorisk.core.packaged import read_toml
from oncorisk.core.records import Coding, Domain, Mode, join_codings
from oncorisk.ingest.extracts.columns import code_or_words
from oncorisk.ingest.extracts.people import DEATH, HOSPICE

_CONVENTIONS = read_toml("oncorisk.ingest.meds", "conventions.toml")
_DEMOGRAPHIC = {"gender": "sex", "sex": "sex", "race": "race", "language": "language"}
_ICD = {
    ("DIAGNOSIS", "9"): "ICD9CM",
    ("DIAGNOSIS", "10"): "ICD10CM",
    ("PROCEDURE", "9"): "ICD9Proc",
    ("PROCEDURE", "10"): "ICD10PCS",
}
UNUSED = "unused"


class Meaning(NamedTuple):
    domain: str  # or UNUSED
    codes: str | None = None
    unit: str | None = None
    mode: str = Mode.DONE


def demographic(code: str) -> tuple[str, str] | None:
    """The field of Demographics that a code gives, and its value. A birth's value is the event's time."""
    if code in _CONVENTIONS["birth"]:
        return "born", ""
    prefix, *parts = _split(code)
    field = _DEMOGRAPHIC.get(prefix.lower())
    return (field, parts[-1]) if field and parts else None


def meaning(code: str, table: str | None, described: list[Coding], *, has_result: bool) -> Meaning:
    prefix, *parts = _split(code)
    if prefix in _CONVENTIONS["death"] or code in _CONVENTIONS["death"]:
        return Meaning(Domain.CONDITION, join_codings([DEATH]))
    if prefix == "HOSPITAL_DISCHARGE" and "hospice" in code.lower():
        return Meaning(Domain.PROCEDURE, join_codings([HOSPICE]))
    if known := _CONVENTIONS["measurements"].get(code):
        return Meaning(Domain.OBSERVATION, join_codings([("LOINC", known["loinc"], "")]), known["unit"])
    otherwise = Domain.CONDITION if prefix == "SNOMED" and not has_result else Domain.OBSERVATION
    domain = _CONVENTIONS["tables"].get(table) or _CONVENTIONS["prefixes"].get(prefix, otherwise)
    if prefix == "MEDICATION" and parts:
        return _medication(parts, described)
    if "//" not in code and len(parts) == 1:
        return Meaning(domain, join_codings([(prefix, parts[0], ""), *described]))
    if len(parts) == 3 and (system := _ICD.get((prefix, parts[1]))):
        return Meaning(domain, join_codings([(system, parts[2], ""), *described]))
    unit = parts.pop() if prefix == "LAB" and len(parts) > 1 else None
    # A number is the dataset's own, and must not be taken for a standard code of the same shape.
    own = [code_or_words(part, "meds") for part in parts or [code]]
    return Meaning(domain, join_codings(described + own), None if unit == "UNK" else unit)


def _medication(parts: list[str], described: list[Coding]) -> Meaning:
    first, last = parts[0], parts[-1]
    if first == "START":
        return Meaning(Domain.MEDICATION, join_codings([*described, code_or_words(last)]), mode=Mode.ORDERED)
    words = last.lower().split()
    given = len(parts) == 1 or (
        words[:1] != ["not"] and set(words) & set(_CONVENTIONS["medication"]["given"])
    )
    if first == "STOP" or not given:
        return Meaning(UNUSED)
    return Meaning(Domain.MEDICATION, join_codings([*described, code_or_words(first)]))


def _split(code: str) -> list[str]:
    if "//" in code:
        return code.split("//")
    prefix, slash, rest = code.partition("/")
    # The slash in "BMI (kg/m2)" follows no vocabulary's name.
    return [prefix, rest] if slash and prefix.replace(" ", "").isalnum() else [code]


def read_metadata(paths: Iterable[Path]) -> dict[str, list[Coding]]:
    """Each code's standard codes and description."""
    described = {}
    for path in paths:
        try:
            with storage.for_arrow(path) as source, pq.ParquetFile(source) as file:
                names = [
                    name
                    for name in file.schema_arrow.names
                    if name in ("code", "description", "parent_codes")
                ]
                rows = file.read(names).to_pylist()
        except (pa.ArrowException, OSError):
            raise InputError(f"{path.name} is damaged; export it again") from None
        for row in rows:
            words = row.get("description") or ""
            parents = [_split(parent) for parent in row.get("parent_codes") or () if parent]
            codings = [Coding(parent[0], parent[1], words) for parent in parents if len(parent) == 2]
            described[row["code"]] = codings or [Coding("", "", words)] * bool(words)
    return described
