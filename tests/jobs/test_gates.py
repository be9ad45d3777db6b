import random
from collections import Counter
from datetime import UTC, date, datetime
from types import SimpleNamespace

import pyarrow as pa
import pytest

from oncorisk.core.errors import InputError
from oncorisk.core.settings.nightly import GateSettings
from oncorisk.features.profile import Profile, binned
from oncorisk.ingest.discovery import discover
from oncorisk.jobs.gates import Figures, check, check_activity, measure
from oncorisk.jobs.ingest import load_found
from oncorisk.jobs.spreading import in_this_process
from oncorisk.warehouse.records import Records
from oncorisk.warehouse.sql import Run
from oncorisk.warehouse.workspace import Workspace

FULL = {"ehr/Patient": 100, "ehr/Encounter": 900, "ehr/Observation": 3000, "ehr/Condition": 200}


def results(count, *, factor=1.0, seed=0):
    dice = random.Random(seed)
    return binned(
        pa.table(
            {
                "concept": ["ldl"] * count,
                "value": [factor * dice.lognormvariate(4.7, 0.25) for _ in range(count)],
            }
        )
    )


def figures(delivered=FULL, quarantined=0, **profile):
    profile = Profile(**{"cohort": 100, "values": results(500)} | profile)
    return Figures(1, Counter(delivered), sum(delivered.values()) + quarantined, quarantined, profile)


def failure(tonight, before=None):
    now = datetime.now(UTC)
    last_good = Run("r", date(2024, 1, 1), now, now, 0, summary={"gates": (before or figures()).to_json()})
    try:
        check(tonight, last_good, GateSettings())
    except InputError as error:
        return str(error)
    return None


def test_a_night_like_the_last_passes():
    assert not failure(figures(values=results(500) + results(60, seed=1), cohort=99, quarantined=30))


def test_a_full_delivery_without_a_type_fails_and_a_small_top_up_does_not():
    assert "No Observation records" in failure(
        figures({name: n for name, n in FULL.items() if "Observation" not in name})
    )
    assert not failure(figures({"ehr/Observation": 40}))
    assert not failure(figures({"registry/Patient": 4000}))


@pytest.mark.parametrize("factor", [1 / 2.2, 2.2, 10])
def test_a_lab_that_jumps_by_a_unit_factor_fails(factor):
    assert "median ldl" in failure(figures(values=results(500) + results(40, factor=factor, seed=1)))


def test_a_few_odd_results_do_not():
    assert not failure(figures(values=results(500) + results(5, factor=3, seed=1)))


def test_results_that_a_wrong_unit_puts_out_of_range_fail():
    assert "2089-1" in failure(figures(refused=Counter({"2089-1 (implausible value)": 45})))


def test_a_high_quarantine_share_fails():
    assert "quarantined" in failure(figures(quarantined=400))


def test_a_concept_that_vanishes_fails():
    before = figures(patients=Counter(anthracycline=40))
    assert "anthracycline fact fell from 40 to 2" in failure(
        figures(patients=Counter(anthracycline=2)), before
    )


def test_a_date_that_makes_most_of_the_cohort_inactive_fails():
    def counts(cohort, inactive):
        return {"cohort": cohort, "statuses": {"cardiac": {"inactive": inactive}}}

    now = datetime.now(UTC)
    last_good = Run("r", date(2024, 1, 1), now, now, 0, summary=counts(100, 5))
    check_activity(counts(100, 8), last_good, GateSettings())
    check_activity(counts(400, 250), last_good, GateSettings())
    with pytest.raises(InputError, match="rose from 5 to 99"):
        check_activity(counts(100, 99), last_good, GateSettings())


class Nights:
    """Loads 30 new rows of each table, and keeps the figures of the last night that passed."""

    def __init__(self, root):
        self.root, self.workspace = root, Workspace.open(root / "workspace")
        self.good, self.number = Figures.of(None), 0

    def __call__(self, *tables, source=None, day="2020-01-02", streamed=False, streaming=False):
        self.number += 1
        (folder := self.root / str(self.number)).mkdir()
        for name in tables:
            rows = "".join(f"{self.number}-{patient},{day},x\n" for patient in range(30))
            (folder / f"{name}.csv").write_text(f"patient_id,date,description\n{rows}")
        found = discover([folder], self.workspace.settings)
        how = {"strict": False, "accept": False, "spread": in_this_process, "workers": 1}
        load_found(self.workspace, found, source=source, streamed=streamed, **how)
        built = SimpleNamespace(records=Records(self.workspace), overview=SimpleNamespace(profile=Profile()))
        last_good = SimpleNamespace(summary={"gates": self.good.to_json()})
        tonight = measure(built, last_good, None, streaming=streaming)
        if not (problem := failure(tonight, self.good)):
            self.good = tonight
        return problem


def test_a_monthly_table_is_not_missed_the_night_after_it_came(tmp_path):
    night = Nights(tmp_path)
    assert not any([night("visits"), night("visits", "procedures"), night("visits")])


def test_another_sources_night_does_not_hide_a_missing_type(tmp_path):
    night = Nights(tmp_path)
    assert not any([night("visits", "diagnoses"), night("visits", source="other")])
    assert "No diagnoses records came from source default" in night("visits")


def test_a_backlog_sorted_by_type_does_not_stop_a_stream(tmp_path):
    night = Nights(tmp_path)
    assert not night("visits", "diagnoses")
    assert not night("visits", streamed=True, streaming=True)
    assert not night("diagnoses", streamed=True, streaming=True)
    assert not night("visits", streamed=True)  # the night sees all three batches


def test_the_night_misses_a_type_that_the_stream_never_brought(tmp_path):
    night = Nights(tmp_path)
    assert not any([night("visits", "diagnoses"), night("visits", streamed=True, streaming=True)])
    assert "No diagnoses records" in night("visits", streamed=True)


def test_a_stream_does_not_publish_an_extract_that_lacks_a_type(tmp_path):
    night = Nights(tmp_path)
    assert not night("visits", "diagnoses")
    assert "No diagnoses records" in night("visits", streaming=True)


def test_only_the_corrected_file_lifts_the_quarantine_gate(tmp_path):
    night = Nights(tmp_path)
    assert "quarantined" in night("visits", day="soon")
    assert "quarantined" in night("diagnoses")
    assert not night("visits")
