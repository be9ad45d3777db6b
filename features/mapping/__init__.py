"""From resolved records to facts: codes become concepts, and results take the concept's unit."""

from oncorisk.features.mapping.table import Mapped, in_cohort, map_records

__all__ = ["Mapped", "in_cohort", "map_records"]
