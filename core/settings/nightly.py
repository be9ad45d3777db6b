"""Settings of the nightly job."""

import os
from collections.abc import Iterator

from pydantic import Field, SecretStr, field_validator

from oncorisk.core.settings.section import Section


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class EngineSettings(Section):
    cores: int = Field(
        default_factory=_usable_cores,
        ge=1,
        description="Cores for a Spark and a Ray that run on this machine. All of them by default.",
    )
    shard_rows: int = Field(
        500_000,
        ge=1,
        description="Record rows that one Spark task resolves at once. It bounds a worker's memory.",
    )
    spark_master: str | None = Field(
        default=None,
        pattern=r"^(spark://.+|k8s://.+|yarn)$",
        description="A [Spark cluster](clusters.md), as `spark://host:7077`, `k8s://…` or `yarn`.",
    )
    spark_conf: dict[str, SecretStr] = Field(
        default_factory=dict,
        description="More Spark properties, which override ours. Their values are never logged or stored.",
    )
    ray_address: str | None = Field(
        default=None, pattern=r"^ray://.+$", description="A Ray cluster's head, as `ray://host:10001`."
    )
    start_seconds: float = Field(
        600, gt=0, description="How long to wait for a cluster's first worker before giving up."
    )

    @field_validator("spark_master", "ray_address", mode="before")
    @classmethod
    def _empty_is_unset(cls, address: object) -> object:
        return address or None

    @field_validator("spark_conf", mode="before")
    @classmethod
    def _as_properties(cls, conf: object) -> object:
        return dict(_properties(conf)) if isinstance(conf, dict) else conf


def _properties(table: dict, prefix: str = "") -> Iterator[tuple[str, object]]:
    """TOML reads an unquoted `spark.executor.cores = 4` as tables within tables, and a number."""
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _properties(value, f"{prefix}{name}.")
        else:
            yield prefix + name, str(value).lower() if isinstance(value, int | float) else value


class GateSettings(Section):
    cohort_drop: float = Field(
        0.2, gt=0, le=1, description="Refuse when the cohort, or those with a concept, shrink by this share."
    )
    median_factor: float = Field(
        1.5,
        gt=1,
        description="Refuse when a lab's new results differ from its earlier median by this factor.",
    )
    quarantine_share: float = Field(
        0.05, gt=0, le=1, description="Refuse when this share of the new records was quarantined."
    )
    minimum_count: int = Field(
        20, ge=1, description="A change that rests on fewer patients, results or records is taken for chance."
    )


class WorklistSettings(Section):
    inactive_months: float = Field(24, gt=0, description="A patient unseen for this long is inactive.")
    lvef_drop: float = Field(10, gt=0, description="Cardiotoxicity: LVEF is down by this many points…")
    lvef_floor: float = Field(50, gt=0, description="…to under this percentage.")
    recent_months: float = Field(
        12,
        gt=0,
        description="A cardiac finding or missed echo older than this moves to the survivorship review.",
    )
    troponin_months: float = Field(
        12,
        gt=0,
        description="A raised troponin counts as cardiotoxicity until this long after the last dose.",
    )
    her2_echo_months: float = Field(3, gt=0, description="Time between echoes during HER2 therapy.")
    echo_notice: float = Field(
        0.15, ge=0, le=1, description="An echo is listed for this last share of its window."
    )
    decision_months: float = Field(
        6,
        gt=0,
        description="With nothing planned, chemotherapy counts as being weighed this long after diagnosis.",
    )
    fertility_max_age: float = Field(45, gt=0, description="The oldest age listed for fertility counselling.")
    geriatric_age: float = Field(65, gt=0, description="The youngest age listed for geriatric assessment.")
    risk_rise: float = Field(
        0.05,
        gt=0,
        description="A 36-month cardiac risk has risen sharply if it doubled and gained this much.",
    )
