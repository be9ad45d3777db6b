"""Adding up a points score whose factors may be unknown."""

import tomllib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from oncorisk.models.contract import BANDS

# What a factor that settles the band counts as when drivers are ranked.
_EFFECT = {"high": 5, "very_high": 10}


class Tally(NamedTuple):
    band: str  # with every unknown factor absent
    band_high: str  # with every unknown factor present
    explanation: dict[str, Any]


@cache
def table(score: str) -> dict[str, Any]:
    return tomllib.loads((files(__package__) / "points.toml").read_text(encoding="utf-8"))[score]


def tally(score: str, outcome: str, present: Mapping[str, bool | None]) -> Tally:
    factors = {name: factor for name, factor in table(score)["factors"].items() if outcome in factor}
    found = [factor for name, factor in factors.items() if present[name]]
    # Factors that need one input exclude each other, and the table lists the worst first.
    unknown: dict[str, Any] = {}
    for name, factor in factors.items():
        if present[name] is None:
            unknown.setdefault(factor.get("needs", factor["says"]), factor[outcome])
    weights = [factor[outcome] for factor in found]
    points, band = _add(score, weights)
    points_high, band_high = _add(score, [*weights, *unknown.values()])
    drivers = [
        {
            "name": factor["says"],
            "value": None,
            "unit": None,
            "date": None,
            "effect": _EFFECT.get(weight, weight),
        }
        for factor, weight in zip(found, weights, strict=True)
    ]
    notes = [f"Could be {band_high.replace('_', ' ')} risk once the missing inputs are known."]
    return Tally(
        band,
        band_high,
        {
            "drivers": sorted(drivers, key=lambda driver: -driver["effect"]),
            "missing": list(unknown),
            "notes": notes if band_high != band else [],
            "points": points,
            "points_high": points_high,
            "band_high": band_high,
        },
    )


def _add(score: str, weights: list[int | str]) -> tuple[int, str]:
    points = sum(weight for weight in weights if isinstance(weight, int))
    reached = [band for band, least in table(score)["bands"].items() if points >= least]
    settled = [weight for weight in weights if isinstance(weight, str)]
    return points, max(reached + settled, key=BANDS.index)
