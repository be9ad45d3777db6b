"""The served model: her risk, its interval, and what lies behind it."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from safetensors.numpy import load_file, save_file

from oncorisk.models.amenorrhea.dataset import Feature
from oncorisk.models.amenorrhea.explanation import Findings, explain
from oncorisk.models.amenorrhea.imputer import Distance, Imputer
from oncorisk.models.amenorrhea.inputs import INPUTS, as_modelled
from oncorisk.models.amenorrhea.linear import Averaged, Linear
from oncorisk.models.contract import BANDS, PREDICTIONS
from oncorisk.models.evaluation.calibrator import Calibrator
from oncorisk.models.evaluation.card import Card
from oncorisk.models.evaluation.logistic import expit
from oncorisk.models.evaluation.metrics import Z95

OUTCOME, HORIZON_MONTHS = "amenorrhea", 12
BAND_EDGES = (0.2, 0.5, 0.8)
_YEARS_BEYOND_TRAINING = 5
_ROWS_AT_ONCE = 2048


@dataclass(frozen=True)
class AmenorrheaModel:
    names: list[str]  # the inputs that training could use; each is one variable
    imputer: Imputer
    horizons: dict[int, Averaged]  # by months
    # Gives the interval: a model of selected features is too sure that the rest do nothing.
    unselected: Averaged
    regimens: dict[str, dict[str, float]]
    card: Card

    def score(self, inputs: pa.Table) -> pa.Table:
        return pa.Table.from_batches(self._batches(inputs), PREDICTIONS)

    def save(self, folder: Path) -> None:
        # The donors are patient data.
        save_file({"donors": self.imputer.donors}, folder / "donors.safetensors")
        content = {
            "inputs": self.names,
            "distance": self.imputer.distance,
            "horizons": {months: _plain(model) for months, model in self.horizons.items()},
            "unselected": _plain(self.unselected),
            "regimens": self.regimens,
        }
        (folder / "lasso.json").write_text(json.dumps(content), encoding="utf-8")
        self.card.save(folder)

    def _batches(self, inputs: pa.Table) -> Iterator[pa.RecordBatch]:
        for first in range(0, len(inputs), _ROWS_AT_ONCE):
            rows = inputs.slice(first, _ROWS_AT_ONCE)
            found, unlike = self._findings(rows), self._outside_ages(rows)
            results = {
                "risk": found.risk,
                "risk_low": found.interval[:, 0],
                "risk_high": found.interval[:, 1],
                "band": np.array(BANDS)[np.searchsorted(BAND_EDGES, found.risk, side="right")],
                "explanation": np.array(explain(found, rows, self.names), dtype=object),
            }
            detail = "Her age is far from that of the women whom the model was trained on."
            columns = {
                "row": np.arange(first, first + len(rows)),
                "outcome": [OUTCOME] * len(rows),
                "horizon_months": np.full(len(rows), HORIZON_MONTHS),
                "status": np.where(unlike, "not_eligible", "scored"),
                "status_detail": [detail if each else None for each in unlike],
                "earlier_risk": pa.nulls(len(rows), pa.float64()),
                **{name: pa.array(values, mask=unlike) for name, values in results.items()},
            }
            yield pa.RecordBatch.from_pydict(columns, PREDICTIONS)

    def _outside_ages(self, rows: pa.Table) -> np.ndarray:
        if "age" not in self.names:
            return np.zeros(len(rows), bool)
        column, ages = self.names.index("age"), rows["age"].to_numpy()
        beyond = np.maximum(self.imputer.low[column] - ages, ages - self.imputer.high[column])
        return beyond > _YEARS_BEYOND_TRAINING

    def _findings(self, rows: pa.Table) -> Findings:
        model, everything = self.horizons[HORIZON_MONTHS], range(len(self.names))
        columns, slopes = model.linear.columns, model.linear.coefficients[1:]
        recorded = as_modelled(rows, self.names)
        # A straight line says nothing of values that it never saw.
        values = np.clip(recorded, self.imputer.low, self.imputer.high)
        donated = self.imputer.donated(values, everything)
        filled = self.imputer.settle(values, everything, donated)
        risk, effects = _risk(model, filled), np.zeros(values.shape)
        effects[:, columns] = (filled[:, columns] - model.means) * slopes

        doubts = self.imputer.variances(values, donated) * self.unselected.linear.coefficients[1:] ** 2
        variance = self.unselected.variance(filled) + doubts.sum(axis=1)
        testable = doubts * [INPUTS[name].is_test for name in self.names]
        return Findings(
            risk=risk,
            interval=self._interval(filled, risk, variance),
            effects=effects,
            extreme=(np.abs(recorded - values) > 0) & (effects != 0),
            best_test=np.where(testable.any(axis=1), testable.argmax(axis=1), -1),
            interval_after_test=self._interval(filled, risk, (variance - testable.max(axis=1)).clip(0)),
            regimens={
                name: _risk(model, self._under(filled, inputs)) for name, inputs in self.regimens.items()
            },
            later={
                months: _risk(each, filled) for months, each in self.horizons.items() if each is not model
            },
        )

    def _interval(self, filled: np.ndarray, risk: np.ndarray, variance: np.ndarray) -> np.ndarray:
        odds, reach = self.unselected.linear.odds(filled), Z95 * np.sqrt(variance)
        low, high = self.unselected.calibrator(expit([odds - reach, odds + reach]))
        return np.column_stack([np.minimum(low, risk), np.maximum(high, risk)])

    def _under(self, filled: np.ndarray, regimen: dict[str, float]) -> np.ndarray:
        changed = filled.copy()
        changed[:, [self.names.index(name) for name in regimen]] = list(regimen.values())
        return changed


def load(folder: Path) -> AmenorrheaModel:
    content = json.loads((folder / "lasso.json").read_text(encoding="utf-8"))
    donors = load_file(folder / "donors.safetensors")["donors"]
    imputer = Imputer([Feature(name) for name in content["inputs"]], donors, Distance(content["distance"]))
    horizons = {int(months): _revived(each) for months, each in content["horizons"].items()}
    unselected, card = _revived(content["unselected"]), Card.load(folder)
    return AmenorrheaModel(content["inputs"], imputer, horizons, unselected, content["regimens"], card)


def _plain(model: Averaged) -> dict[str, Any]:
    return {
        "columns": model.linear.columns,
        "coefficients": model.linear.coefficients.tolist(),
        "means": model.means.tolist(),
        "covariance": model.covariance.tolist(),
        "calibrator": asdict(model.calibrator),
    }


def _revived(saved: dict[str, Any]) -> Averaged:
    linear = Linear(saved["columns"], np.array(saved["coefficients"]))
    return Averaged(
        linear, np.array(saved["means"]), np.array(saved["covariance"]), Calibrator(**saved["calibrator"])
    )


def _risk(model: Averaged, filled: np.ndarray) -> np.ndarray:
    return model.calibrator(expit(model.linear.odds(filled[:, model.linear.columns])))
