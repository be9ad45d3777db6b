"""The served model: an LSTM-D ensemble, blended, calibrated and explained. Scoring needs no torch."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from safetensors.numpy import load_file, save_file

from oncorisk.models.cardiac.blend import Blend
from oncorisk.models.cardiac.dataset import Variables, intervals_in
from oncorisk.models.cardiac.drivers import Explainer
from oncorisk.models.cardiac.encoding import Encoded
from oncorisk.models.cardiac.histories import Histories
from oncorisk.models.cardiac.learners import linear, recurrent, trees
from oncorisk.models.cardiac.learners.lesson import Arrays
from oncorisk.models.cardiac.network.weights import Architecture
from oncorisk.models.cardiac.scaling import Scaling
from oncorisk.models.contract import BANDS, PREDICTIONS
from oncorisk.models.evaluation.card import Card

SERVED = ("lstm_d", "logistic", "lasso", "xgboost")
_ROWS_AT_ONCE = 1024
_SHARED_ERROR = 12  # as of a dozen estimated coefficients; set by coverage of the simulator's true risks
_DESCRIPTION, _WEIGHTS = "cardiac.json", "cardiac.safetensors"


@dataclass(frozen=True)
class Head:
    """What is served for one outcome."""

    blend: Blend
    horizons: list[int]
    events: int  # patients who had it in training
    band_horizon: int
    band_floors: list[float]


@dataclass(frozen=True)
class CardiacModel:
    variables: Variables
    outcomes: list[str]
    horizons: list[int]
    shape: Architecture
    scaling: Scaling
    members: dict[str, Arrays]  # by learner, for those that some blend uses
    heads: dict[str, Head]
    refusals: dict[str, str]
    card: Card

    def score(self, inputs: pa.Table) -> pa.Table:
        starts = range(0, len(inputs), _ROWS_AT_ONCE)
        parts = [part for start in starts for part in self._score(inputs.slice(start, _ROWS_AT_ONCE), start)]
        return pa.Table.from_batches(parts, PREDICTIONS)

    def save(self, folder: Path) -> None:
        arrays = {f"scaling/{name}": array for name, array in self.scaling._asdict().items()}
        for learner, weights in self.members.items():
            arrays |= {f"{learner}/{name}": np.ascontiguousarray(array) for name, array in weights.items()}
        save_file(arrays, folder / _WEIGHTS)
        description = {
            name: getattr(self, name) for name in ("variables", "outcomes", "horizons", "refusals")
        }
        description |= {"shape": asdict(self.shape), "heads": {k: asdict(v) for k, v in self.heads.items()}}
        (folder / _DESCRIPTION).write_text(
            json.dumps(description, default=np.ndarray.tolist), encoding="utf-8"
        )
        self.card.save(folder)

    @classmethod
    def load(cls, folder: Path) -> "CardiacModel":
        saved = json.loads((folder / _DESCRIPTION).read_text(encoding="utf-8"))
        members: dict[str, Arrays] = {}
        for key, array in load_file(folder / _WEIGHTS).items():
            owner, name = key.split("/")
            members.setdefault(owner, {})[name] = array
        saved["shape"], saved["scaling"] = Architecture(**saved["shape"]), Scaling(**members.pop("scaling"))
        saved["heads"] = {
            outcome: Head(**head | {"blend": Blend(*map(np.array, head["blend"]))})
            for outcome, head in saved["heads"].items()
        }
        return cls(**saved, members=members, card=Card.load(folder))

    def _blended(self, histories: Histories, *, explain: bool) -> tuple[np.ndarray, np.ndarray]:
        """Each member's blended scores, and rows by outcomes by variables of effects on their mean."""
        data = Encoded(histories, self.scaling)
        unserved = np.zeros(len(SERVED))
        shares = np.array(
            [self.heads[o].blend.shares if o in self.heads else unserved for o in self.outcomes]
        )
        scores, effects = [], []
        for learner, share in zip(SERVED, shares.T, strict=True):
            if not share.any():
                continue
            members = self.members[learner]
            explained = np.flatnonzero(share * explain)
            if learner == "lstm_d":
                own = recurrent.predict(self.shape, members, data, explained)
            else:
                own = (trees if learner == "xgboost" else linear).predict(members, data, explained)
            scores.append(own[0] * share)
            effects.append(own[1] * share[:, None].astype(np.float32))
        return np.sum(scores, axis=0), np.sum(effects, axis=0)

    def _score(self, inputs: pa.Table, first_row: int) -> list[pa.RecordBatch]:
        now, before = (Histories.read(inputs, list(self.variables), prefix) for prefix in ("", "earlier_"))
        scores, effects = self._blended(now, explain=True)
        earlier = self._blended(before, explain=False)[0].mean(axis=0)
        explainer = Explainer(self.variables, now, inputs["time"].to_numpy())
        rows = np.arange(len(inputs)) + first_row
        batches = []
        for index, outcome in enumerate(self.outcomes):
            served: dict[int, dict[str, Any]] = {}
            if head := self.heads.get(outcome):
                served = _risks(head, scores[:, :, index], earlier[:, index], np.diff(before.starts) == 0)
                served[head.horizons[-1]]["explanation"] = explainer(
                    effects[:, index] * head.blend.slope.mean()
                )
            refusal = self.refusals.get(outcome, "Too few training patients were followed for this long.")
            for horizon in self.horizons:
                columns = served.get(horizon, {"status": "no_model", "status_detail": refusal})
                batches.append(_batch(columns | {"row": rows, "outcome": outcome, "horizon_months": horizon}))
        return batches


def _risks(head: Head, scores: np.ndarray, earlier: np.ndarray, new: np.ndarray) -> dict[int, dict[str, Any]]:
    score = scores.mean(axis=0)
    # The jackknife over the members' folds, plus the error that they share, which shrinks with the events.
    jackknife = (len(scores) - 1) * scores.var(axis=0)
    margin = 1.96 * np.sqrt(jackknife + _SHARED_ERROR / head.events)
    risk, low, high, before = map(head.blend.risks, (score, score - margin, score + margin, earlier))
    band = np.searchsorted(head.band_floors, risk[:, intervals_in(head.band_horizon) - 1], side="right")
    return {
        horizon: {
            "status": "scored",
            "risk": risk[:, year],
            "risk_low": low[:, year],
            "risk_high": high[:, year],
            "band": pa.array(BANDS).take(band),
            "earlier_risk": pa.array(before[:, year], mask=new),
        }
        for horizon in head.horizons
        for year in [intervals_in(horizon) - 1]
    }


def _batch(columns: dict[str, Any]) -> pa.RecordBatch:
    """Single values are repeated, and columns that are not given are null."""
    arrays = [
        pa.repeat(pa.scalar(value, field.type), len(columns["row"]))
        if isinstance(value := columns.get(field.name), str | int | None)
        else pa.array(value, field.type)
        for field in PREDICTIONS
    ]
    return pa.RecordBatch.from_arrays(arrays, schema=PREDICTIONS)
