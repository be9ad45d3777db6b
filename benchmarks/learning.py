"""The parts of benchmarks/product.py that train."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Baseline, Bench, each_size, part, python

RECIPE_SIZES = 20, 200
_FEATURES = [f"x{number}" for number in range(12)]
_CROSS_VALIDATE = """
import sys, pandas
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_score
table = pandas.read_csv(sys.argv[1])
cross_val_score(HistGradientBoostingClassifier(), table.filter(like="x"), table["event"])
"""
_PIPELINE = """
import json, sys, transformers
tag = transformers.pipeline("token-classification", sys.argv[1])
tag([json.loads(line)["text"] for line in open(sys.argv[2])])
"""
_WITH_A_LANGUAGE_HEAD = """
import sys, transformers
for kind in (transformers.AutoTokenizer, transformers.AutoModelForMaskedLM):
    kind.from_pretrained(sys.argv[1]).save_pretrained(sys.argv[2])
"""


@part("train", "models shadow", "models promote", "models rollback")
def training(bench: Bench) -> None:
    """Training new models and changing between them, beside a night's scoring."""
    for patients in each_size((bench.patients // 25, bench.patients // 10)):
        site = Path(shutil.copytree(bench.site(patients), bench.fresh("draft")))
        night = Baseline("score", bench.time(site, "score", beside=None).seconds)
        for words in (
            "train",
            "models shadow cardiac",
            "models promote cardiac --force",
            "models rollback cardiac",
        ):
            bench.time(site, *words.split(), beside=night)


@part("study lasso", "study manifold", "study sequence")
def studies(bench: Bench) -> None:
    """The papers' studies on random tables, beside one cross-validation of boosted trees."""
    for patients in each_size((bench.patients // 200, bench.patients // 20)):
        folder = bench.inputs.kept(
            f"tables-{patients}", lambda out, n=patients: _write_tables(out, n, bench.inputs.seed)
        )
        table, trees = folder / "table.csv", python("boosted trees", _CROSS_VALIDATE, folder / "table.csv")
        survival = "--time", "time", "--event", "event", "--treatment", "treated", "--horizon", 5
        for words in (
            ("lasso", table, "--outcome", "event", "--drop", "time"),
            ("manifold", table, *survival, "--features", ",".join(_FEATURES)),
            ("sequence", folder / "events.csv", folder / "labels.csv", "--quick"),
        ):
            bench.time(bench.fresh("draft"), "study", *words, "--out", bench.fresh("study"), beside=trees)


def _write_tables(out: Path, patients: int, seed: int, measurements: int = 40) -> None:
    chance = np.random.default_rng(seed)
    values = chance.normal(size=(patients, len(_FEATURES)))
    death, end = chance.exponential(8 * np.exp(-values[:, :3].sum(1) / 2)), chance.uniform(3, 12, patients)
    table = pd.DataFrame(values, columns=_FEATURES).mask(chance.random(values.shape) < 0.1)
    table = table.assign(
        time=np.minimum(death, end), event=1 * (death < end), treated=chance.integers(0, 2, patients)
    )
    table.to_csv(out / "table.csv", index=False)
    who = np.repeat(np.arange(patients), measurements)
    what = chance.integers(0, len(_FEATURES), len(who))
    events = {
        "patient_id": who,
        "day": chance.integers(0, 365, len(who)),
        "variable": np.take(_FEATURES, what),
    }
    pd.DataFrame(events | {"value": chance.normal(values[who, what])}).to_csv(out / "events.csv", index=False)
    table[["event"]].assign(prediction_day=365).to_csv(out / "labels.csv", index_label="patient_id")


@part(*(f"tagger {step}" for step in ("vocabulary", "pretrain", "label", "finetune", "evaluate", "register")))
def recipe(bench: Bench) -> None:
    """The tagger's recipe, an epoch a step, beside the transformers pipeline tagging the same notes once."""
    python("", _WITH_A_LANGUAGE_HEAD, bench.checkpoint, base := bench.fresh("base"))
    for size in each_size(RECIPE_SIZES, "patients"):
        notes, labels = bench.inputs.notes(size, 10 * size), bench.path("labels.jsonl")
        site, once = bench.site(size), python("pipeline", _PIPELINE, bench.checkpoint, notes)
        bench.time(site, "tagger", "label", notes, beside=once, out=labels)
        for words in (
            ("vocabulary", notes),
            ("pretrain", notes, "--epochs", 1),
            ("finetune", labels, "--epochs", 1),
        ):
            bench.time(site, "tagger", *words, "--base", base, "--out", bench.fresh("tagger"), beside=once)
        bench.time(site, "tagger", "evaluate", labels, "--checkpoint", bench.checkpoint, beside=once)
        bench.time(site, "tagger", "register", bench.checkpoint, beside=once)
        bench.fresh(site.name)
