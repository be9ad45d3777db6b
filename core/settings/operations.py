"""Settings of monitoring and retention."""

from typing import Self

from pydantic import Field, model_validator

from oncorisk.core.settings.section import Section


class OperationSettings(Section):
    stale_hours: float = Field(
        default=30, gt=0, description="`status --check` fails when nothing has been scored for this long."
    )


class RetentionSettings(Section):
    history_days: int | None = Field(
        default=None,
        ge=1,
        description="Delete a run's scores, tasks and inputs this long after a later run replaced it. "
        "By default they are kept.",
    )
    runs_days: int | None = Field(
        default=None,
        ge=1,
        description="Likewise for its entry in `export runs`, which names no patient. "
        "It must be at least `history_days`.",
    )
    model_days: int | None = Field(
        default=None,
        ge=1,
        description="Delete model versions of this age, but not the newest, one in service or in shadow, "
        "one that a rollback would restore, or one that a run in the history used.",
    )

    @model_validator(mode="after")
    def _list_every_run_that_has_history(self) -> Self:
        if self.runs_days and not (self.history_days and self.history_days <= self.runs_days):
            raise ValueError("runs_days needs a history_days that is no greater")
        return self
