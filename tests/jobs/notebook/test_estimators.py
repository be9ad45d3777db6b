import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from amenorrhea_builders import as_frame, pooled
from cardiac_builders import clinic, write_long_tables
from lifelines import KaplanMeierFitter
from prognosis_builders import older_women
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import estimator_checks

from oncorisk.core.settings import Settings
from oncorisk.features import cardiac
from oncorisk.jobs.notebook import LSTMD, PhenotypeTagger, PrognosisManifold, RepeatedLasso, histories
from oncorisk.jobs.study_events import Cohort, dataset
from oncorisk.jobs.study_lasso_inputs import Choices, Reading
from oncorisk.jobs.study_tables import StudyTable
from oncorisk.models.amenorrhea import study as lasso_study
from oncorisk.models.cardiac.committee import Split
from oncorisk.models.cardiac.network.weights import Recipe
from oncorisk.models.cardiac.study.trials import run_trials

SMALL = {"hidden": 8, "epochs": 4}


def revived(estimator):
    return pickle.loads(pickle.dumps(estimator))


@pytest.mark.parametrize("estimator", [LSTMD(), PhenotypeTagger(), PrognosisManifold()], ids=repr)
def test_the_checks_of_scikit_learn_that_need_no_plain_matrix_and_target(estimator):
    for name in (
        "estimator_cloneable",
        "estimator_repr",
        "no_attributes_set_in_init",
        "do_not_raise_errors_in_init_or_set_params",
        "parameters_default_constructible",
        "get_params_invariance",
        "set_params",
        "valid_tag_types",
        "mixin_order",
    ):
        getattr(estimator_checks, f"check_{name}")(type(estimator).__name__, estimator)


def test_the_lasso_passes_the_checks_of_scikit_learn(monkeypatch):
    # Their tables have about 20 rows.
    monkeypatch.setattr(lasso_study, "LEAST_EVENTS", 5)
    lasso = RepeatedLasso(select=False, rounds=2, distance="gower")
    too_small = {"check_fit2d_1feature": "It has 3 cases."}
    estimator_checks.check_estimator(lasso, expected_failed_checks=too_small, on_skip=None)
    estimator_checks.check_dataframe_column_names_consistency("RepeatedLasso", lasso)


@pytest.fixture(scope="module")
def women():
    frame = as_frame(pooled(240, 4))
    stage = np.where(frame["x1"] > 0.6, "late", np.where(frame["x1"] > 0.2, "middle", "early"))
    return frame.assign(x1=pd.Series(stage).mask(frame["x1"].isna()))


def test_the_lasso_gives_the_study_s_risks(women, tmp_path):
    women.to_csv(tmp_path / "women.csv", index=False)
    data = Reading(StudyTable(tmp_path / "women.csv"), Choices("event", "site")).data
    study = lasso_study.run_study(data, lasso_study.Plan(seed=3, distance="gower", rounds=4))
    X = women.drop(columns=["site", "event"])
    for select, model in ((True, "lasso_calibrated"), (False, "lasso_all_features")):
        lasso = RepeatedLasso(select=select, rounds=4, distance="gower", random_state=3)
        lasso.fit(X.assign(constant=1), women["event"], sites=women["site"])
        risks = revived(lasso).predict_proba(X.assign(constant=2))[:, 1]
        assert risks == pytest.approx(study.predict(data.values)[model])
    assert list(lasso.coefficients_.index) == ["intercept", "x0", "x1=late", "x1=middle", "x2", "x3"]
    assert lasso.coefficients_["x0"] > 0 > lasso.coefficients_["x1=late"]


def test_a_label_that_is_new_is_unknown_and_any_dtype_gives_the_same_risks(women):
    X, y = women.drop(columns=["site", "event"]), women["event"].map({0: "no", 1: "yes"})
    lasso = RepeatedLasso(rounds=4, select=False).fit(X, y)
    assert (lasso.predict_proba(X.assign(x1="new")) == lasso.predict_proba(X.assign(x1=None))).all()
    for other in (X.convert_dtypes(), X.astype({"x1": "category"})):
        assert (clone(lasso).fit(other, y).predict_proba(other) == lasso.predict_proba(X)).all()
    assert set(lasso.predict(X)) == {"no", "yes"}


def test_the_lasso_is_tuned_inside_a_pipeline():
    data = pooled(240, 4)
    pipeline = make_pipeline(StandardScaler(), RepeatedLasso(rounds=2, distance="gower"))
    search = GridSearchCV(pipeline, {"repeatedlasso__select": [True, False]}, scoring="roc_auc", cv=2)
    assert search.fit(data.values, data.outcome, repeatedlasso__sites=data.sites).best_score_ > 0.7


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda X, y: (X[:30], y[:30]), "at least 20 of each"),
        (lambda X, y: (X.assign(mrn=X.index.astype(str)), y), "mrn has 240 labels"),
        (lambda X, y: (X[["x0"]] * 0, y), "No column"),
        (lambda X, y: (X, y.mask(y.index == 3)), "y contains NaN"),
        (lambda X, y: (np.tile(X[["x0"]], 301), y), "limits are 300"),
    ],
)
def test_the_lasso_refuses_what_it_cannot_learn_from(women, change, words):
    with pytest.raises(ValueError, match=words):
        RepeatedLasso().fit(*change(women.drop(columns="event"), women["event"]))


@pytest.fixture(scope="module")
def elders():
    cohort = older_women(500)[0]
    X = pd.DataFrame(cohort.values, [f"p{each}" for each in range(500)], cohort.names)
    y = np.column_stack([cohort.time, cohort.died])
    return X, y, cohort.treated, PrognosisManifold().fit(X[:400], y[:400], treated=cohort.treated[:400])


def test_a_patient_s_risk_place_and_comparison_depend_on_her_alone(elders):
    X, y, _, manifold = elders
    described, again = manifold.describe(X[400:]), revived(manifold)
    assert described["risk"].to_numpy() == pytest.approx(manifold.predict(X[400:]))
    assert ((described["risk_low"] < described["risk"]) & (described["risk"] < described["risk_high"])).all()
    assert set(described["cluster"]) <= set(manifold.clusters_.index)
    assert manifold.clusters_["patients"].sum() == 400
    assert manifold.score(X[400:], y[400:]) > 0.7
    assert again.describe(X[499:]).equals(described[99:])
    places = again.set_output(transform="pandas").transform(X[499:])
    assert places.loc["p499"].tolist() == manifold.transform(X[400:])[-1].tolist()
    assert "unlike anyone" in manifold.describe(X[:1].assign(age=150))["withheld"].item()


def test_matched_curves_are_the_neighbours_kaplan_meier_curves_unless_withheld(elders):
    X, y, treated, manifold = elders
    curves, described = manifold.matched_curves(X[400:]), manifold.describe(X[400:])
    shown = described.index[described["withheld"].isna()]
    assert set(curves["row"]) == set(shown) != set(described.index)
    members = manifold._manifold.locate(X.loc[shown[:1]].to_numpy()).matches.members[0, 0]
    assert treated[members].all()
    hers = curves[(curves["row"] == shown[0]) & (curves["arm"] == "treated")]
    expected = KaplanMeierFitter().fit(*y[members].T).predict(hers["time"] + 0.005)
    assert hers["survival"].to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-3)


def test_the_manifold_is_cross_validated_inside_a_pipeline(elders):
    X, y, _, _ = elders
    pipeline = make_pipeline(StandardScaler(), PrognosisManifold())
    assert cross_val_score(pipeline, X.dropna(axis=1), y, cv=2, error_score="raise").min() > 0.7


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda X, y: (X, y[:, 1]), "two columns"),
        (lambda X, y: (X, y[:, ::-1]), "only 1, 0"),
        (lambda X, y: (X, y * [-1, 1]), "negative"),
        (lambda X, y: (X, y / [12, 1]), "followed alive"),
        (lambda X, y: (X.assign(site="east"), y), "site is not numeric"),
        (lambda X, y: (X, y, [1, 0]), "inconsistent"),
    ],
)
def test_the_manifold_refuses_what_it_cannot_learn_from(elders, change, words):
    with pytest.raises(ValueError, match=words):
        PrognosisManifold().fit(*change(*elders[:2]))


@pytest.fixture(scope="module")
def stays(tmp_path_factory):
    files = write_long_tables(tmp_path_factory.mktemp("stays"), 200)
    events, labels = map(pd.read_csv, files)
    with pytest.warns(UserWarning, match="on or after the prediction day"):
        return files, events, labels, histories(events, labels)


def test_lstm_d_gives_the_study_s_risks_and_sees_no_later_event(stays, tmp_path):
    files, _, labels, X = stays
    external = write_long_tables(tmp_path, 30, seed=1, name="b")
    data = dataset(Cohort(*files), Cohort(*external), keep=())
    first = data.follow_up.take((slice(None), slice(1)))
    data = replace(data, recipe=Recipe(**SMALL), outcomes=("death",), follow_up=first)
    split = Split.of(data, np.arange(200), np.arange(200, 230), 2)
    (trial,) = run_trials(data, [split], {"lstm_d": {"learner": "lstm_d"}}, map)

    network = LSTMD(**SMALL, random_state=2).fit(X, labels["death"])
    assert list(network.variables_.values()) == ["age", "Lactate", "Na"]
    with pytest.warns(UserWarning, match="prediction day"):
        others = histories(*map(pd.read_csv, external))
    risks = revived(network).predict_proba(others)
    assert risks[:, 1] == pytest.approx(trial.risks("lstm_d", 0)[0][:, 0], abs=1e-5)
    assert network.predict_proba(others[7:8]) == pytest.approx(risks[7:8], abs=1e-5)


def test_lstm_d_is_cross_validated_and_learns_several_partly_known_outcomes(stays):
    _, _, labels, X = stays
    network = LSTMD(hidden=8, epochs=8)
    assert cross_val_score(network, X, labels["death"], scoring="roc_auc", cv=2).mean() > 0.7
    y = labels[["death"]].assign(alive=(1 - labels["death"]).mask(labels.index < 50))
    risks = network.fit(X, y).predict_proba(X)
    assert roc_auc_score(labels["death"], risks[:, 0]) > 0.7 > 0.3 > roc_auc_score(y["death"], risks[:, 1])
    with pytest.raises(ValueError, match="rare: Only 1 training"):
        network.fit(X, labels[["death", "rare"]])


def test_a_workspace_s_cardiac_examples_are_an_x_for_lstm_d():
    examples = cardiac.examples(clinic(120), Settings()).to_pandas().dropna(subset="chf_years")
    risks = LSTMD(**SMALL).fit(examples, examples["chf_ending"] == 1).predict_proba(examples)[:, 1]
    assert roc_auc_score(examples["chf_ending"] == 1, risks) > 0.7


def test_a_patient_with_no_event_keeps_her_row(stays):
    _, events, labels, X = stays
    with pytest.warns(UserWarning) as said:
        sparse = histories(events[~events["patient_id"].isin(["a0", "a199"])], labels)
    assert "2 patients" in str(said[-1].message)
    assert sparse["value"].map(len).tolist() == [0, *X["value"].map(len)[1:-1], 0]
    network = LSTMD(hidden=8, epochs=1).fit(sparse, labels["death"])
    assert network.predict_proba(sparse[:1]) == pytest.approx(network.predict_proba(sparse)[-1:], abs=1e-5)


@pytest.mark.filterwarnings("ignore:events")
@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda events, labels: (events.drop(columns="day"), labels), "events has no column day"),
        (lambda events, labels: (events.assign(day=pd.Timestamp(0)), labels), "day holds datetime"),
        (lambda events, labels: (events.assign(patient_id=1), labels), "the same patient_id"),
        (lambda events, labels: (events, pd.concat([labels, labels])), "one row for each"),
    ],
)
def test_bad_long_tables_are_refused(stays, change, words):
    with pytest.raises(ValueError, match=words):
        histories(*change(*stays[1:3]))


def test_lstm_d_refuses_a_long_table_the_future_and_use_before_fitting(stays):
    _, events, labels, X = stays
    with pytest.raises(ValueError, match="histories"):
        LSTMD().fit(events, labels["death"])
    with pytest.raises(ValueError, match="after the prediction"):
        LSTMD().fit(X.assign(ago=-X["ago"]), labels["death"])
    with pytest.raises(NotFittedError):
        LSTMD().predict(X)


def test_the_tagger_gives_a_column_for_each_field_and_feeds_a_classifier():
    texts = [f"{side} breast: invasive ductal carcinoma, 2.4 cm." for side in ("Left", "Right")]
    notes = pd.Series([*texts, None], index=[*"abc"])
    found = revived(PhenotypeTagger()).transform(notes)
    assert found.loc["b"].dropna().to_dict() == {
        "laterality": "right",
        "histology": "ductal",
        "t": "T2",
        "size_mm": 24,
    }
    assert found.loc["c"].isna().all()
    size = PhenotypeTagger().evidence(notes.to_frame()).set_index(["row", "field"]).loc["a", "t"]
    assert (size["text"], size["derived"]) == ("2.4 cm", True)
    pipeline = make_pipeline(PhenotypeTagger(), OneHotEncoder(), LogisticRegression())
    assert cross_val_score(pipeline, texts * 4, [0, 1] * 4, cv=2).min() == 1
    for bad, words in ((texts[0], "one column"), ([texts[0], 7], "position 1 is int")):
        with pytest.raises(ValueError, match=words):
            PhenotypeTagger().transform(bad)
