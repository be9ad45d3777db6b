import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from stories import chart, day, fact

from oncorisk.core.settings import Settings
from oncorisk.features import cardiac
from oncorisk.features.cardiac_series import NAMES
from oncorisk.features.chart import Fact

SETTINGS = Settings()
CANCER = fact("breast_cancer", on="2015-01-01")
VISITS = [fact("encounter", on=f"{year}-06-01") for year in range(2015, 2022)]


def series(*facts, as_of="2020-01-01", prefix="", settings=SETTINGS):
    """Each variable's values, oldest first."""
    row, found = cardiac.inputs([chart(*facts, as_of=as_of)], settings).to_pylist()[0], {}
    for name, value in zip(row[f"{prefix}variable"], row[f"{prefix}value"], strict=True):
        found.setdefault(name, []).append(round(value, 1))
    return found


def examples(*facts, build=cardiac.examples):
    return build([chart(CANCER, *facts, as_of="2024-01-01")], SETTINGS).to_pylist()


@pytest.mark.parametrize(
    ("facts", "patient", "status"),
    [
        ([CANCER], {}, None),
        ([CANCER, fact("cad", on="2010-01-01")], {}, None),
        ([CANCER, fact("chf", on="2021-01-01")], {}, None),
        ([CANCER, fact("chf", on="2010-01-01")], {}, "already_diagnosed"),
        ([CANCER, fact("chf", on=None)], {}, "already_diagnosed"),
        ([CANCER], {"sex": "male"}, "not_eligible"),
        ([CANCER], {"born": "2003-01-01"}, "not_eligible"),
        ([CANCER], {"born": None}, "insufficient_data"),
        ([fact("breast_cancer_in_situ", on="2015-01-01")], {}, "not_eligible"),
        ([fact("breast_cancer_history", on="2015-01-01")], {}, "not_eligible"),
    ],
)
def test_who_is_scored_for_heart_failure(facts, patient, status):
    found = cardiac.exclusion(chart(*facts, as_of="2020-01-01", **patient), "chf")
    assert (found and found.status) == status


@given(st.sampled_from(NAMES[4:]), st.floats(-400, 400), st.floats(1, 400))
def test_a_fact_that_reached_the_chart_later_changes_no_input(concept, happened, late):
    now, known = day("2020-01-01") + 0.5, [CANCER, fact("ldl", 130, on="2019-01-01")]
    hidden = Fact(concept, now + happened, now + max(happened, late), 50.0, "mg/m2", "doxorubicin")
    tables = [
        cardiac.inputs([chart(*known, *extra, as_of="2020-01-01")], SETTINGS) for extra in ([], [hidden])
    ]
    assert tables[0] == tables[1]


def test_the_earlier_series_is_the_chart_of_six_months_before():
    echoes = [fact("lvef", 60, on="2019-01-01"), fact("lvef", 45, on="2019-06-01", issued="2019-09-01")]
    assert series(CANCER, *echoes)["lvef"] == [60, 45]
    assert series(CANCER, *echoes, prefix="earlier_")["lvef"] == [60]
    assert series(fact("breast_cancer", on="2019-11-01"), *echoes, prefix="earlier_") == {}


def test_anthracycline_adds_up_as_doxorubicin_by_body_surface():
    body = [fact("weight", 72, on="2015-01-01"), fact("height", 162, on="2015-01-01")]
    first = fact("anthracycline", 108, on="2015-02-01", unit="mg", text="doxorubicin")
    second = fact("anthracycline", 100, on="2015-03-01", unit="mg/m2", text="epirubicin")
    assert series(CANCER, *body, first, second)["anthracycline_dose"] == [60, 140]
    assert "anthracycline_dose" not in series(CANCER, first, second)


@pytest.mark.parametrize(
    ("site", "side", "near"),
    [("left_chest", "right", True), (None, "left", True), (None, "right", False), ("other", "left", False)],
)
def test_radiation_is_near_the_heart_by_its_site_or_else_her_side(site, side, near):
    facts = fact("radiation", site, on="2015-05-01"), fact("laterality", side, on="2015-01-01")
    assert ("left_radiation" in series(CANCER, *facts)) == near


def test_race_is_an_input_only_if_the_site_opts_in():
    her = chart(CANCER, as_of="2020-01-01")
    object.__setattr__(her.patient, "race", "Asian")
    for use_race in (False, True):
        known = cardiac.known_inputs(cardiac.inputs([her], Settings(cardiac={"use_race": use_race})))
        assert ("race: asian" in known) == use_race
        assert (known["age"], known["lvef"]) == (1, 0)


def test_landmarks_do_not_depend_on_the_outcome():
    well, ill = examples(*VISITS), examples(*VISITS, fact("chf", on="2017-01-01"))
    assert len(well) >= 4
    assert [row["time"] for row in well] == [row["time"] for row in ill]
    for row in ill:
        years = (day("2017-01-01") - row["time"]) / 365.25
        assert row["chf_years"] == pytest.approx(years if years > 0 else math.nan, nan_ok=True)
        assert ("chf" in row["variable"]) == (years < 0)


@pytest.mark.parametrize(
    ("facts", "end", "ending"),
    [
        ([], "2021-06-01", 0),
        ([fact("death", on="2022-02-01")], "2022-02-01", 2),
        ([fact("death", on=None)], "2021-06-01", 2),
    ],
)
def test_follow_up_ends_at_death_or_the_last_contact(facts, end, ending):
    row = examples(*VISITS, *facts)[0]
    assert (row["mi_years"], row["mi_ending"]) == (pytest.approx((day(end) - row["time"]) / 365.25), ending)


def test_an_old_diagnosis_charted_late_is_neither_an_input_nor_an_event():
    row = examples(*VISITS, fact("mi", on="2005-01-01", issued="2019-01-01"))[0]
    assert math.isnan(row["mi_years"])
    assert "mi" not in row["variable"]


def test_there_is_no_landmark_while_she_is_inactive():
    assert all(row["time"] < day("2017-01-05") for row in examples(fact("encounter", on="2023-12-01")))


def test_the_papers_protocol_ends_on_the_eve_of_the_diagnosis():
    story = [*VISITS, fact("radiation", on="2015-04-01"), fact("chf", on="2018-03-03")]
    case, control = examples(*story, build=cardiac.anchored_examples)
    assert (case["time"], case["chf_ending"], "chf" in case["variable"]) == (
        day("2018-03-03") - 0.5,
        1,
        False,
    )
    assert (control["time"], control["cad_ending"]) == (day("2021-06-01"), 0)
    assert math.isnan(case["cad_years"]) and math.isnan(control["chf_years"])
    assert not examples(*VISITS, build=cardiac.anchored_examples)
    assert not examples(*story, fact("other_cancer", on="2001-01-01"), build=cardiac.anchored_examples)


def test_no_charts_give_the_same_columns():
    for build in (cardiac.inputs, cardiac.examples):
        assert (
            build([], SETTINGS).schema == build([chart(CANCER, *VISITS, as_of="2022-01-01")], SETTINGS).schema
        )


def test_a_death_with_no_date_ends_her_follow_up_and_keeps_her_in_training():
    visits = [fact("encounter", on=f"{year}-06-01") for year in range(2015, 2020)]
    alive, dead = (
        cardiac.examples([chart(CANCER, *visits, *death, as_of="2022-01-01")], SETTINGS)
        for death in ([], [fact("death", on=None)])
    )
    assert len(alive) > 0
    assert dead["time"] == alive["time"]
    assert set(dead["chf_ending"].to_pylist()) == {2}


def test_body_surface_comes_from_the_nearest_weight():
    weights = [fact("weight", kg, on=f"2015-{month:02}-01") for month, kg in ((1, 50), (4, 72), (9, 98))]
    doses = [
        fact("anthracycline", 90, on=on, unit="mg", text="doxorubicin")
        for on in ("2014-12-01", "2015-03-01", "2015-05-01", "2015-10-01")
    ]
    found = series(CANCER, fact("height", 162, on="2015-01-01"), *weights, *doses)["anthracycline_dose"]
    assert found == pytest.approx([60, 110, 160, 160 + 90 / 2.1], abs=0.1)
