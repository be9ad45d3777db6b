import re
from pathlib import Path

import pytest
import sqlalchemy as sa
from command_line import Site
from sklearn.metrics import roc_auc_score

from oncorisk.core.errors import UsageError
from oncorisk.jobs.notebook import Tables
from oncorisk.jobs.simulate import simulate
from oncorisk.warehouse.sql import Warehouse
from oncorisk.warehouse.sql.tables import audit
from oncorisk.warehouse.workspace import Workspace

PAGE = Path(__file__).parents[3] / "docs" / "python.md"


@pytest.fixture(scope="module")
def hospital(tmp_path_factory, shared_engines):
    """A night, and after it a run dated years earlier."""
    folder = tmp_path_factory.mktemp("notebook")
    simulate(folder / "export", patients=60, seed=0)
    site = Site(folder / "workspace")
    site("run", folder / "export")
    site("score", "--as-of", "2022-01-01", "--accept-changes")
    return site


def test_the_page_s_examples_run(hospital, monkeypatch):
    monkeypatch.chdir(hospital.folder.parent)
    made = {}
    for block in re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL):
        exec(block, made)
    assert made["lasso"].coefficients_["age"] > 0
    assert roc_auc_score(made["y"][200:], made["risk"]) > 0.7
    assert all(len(made[name]) for name in ("curves", "scores", "tasks", "inputs", "examples"))
    assert made["examples"]["age"].min() >= 70


@pytest.mark.parametrize("name", ["risk_scores", "worklist", "runs", "timeline"])
def test_a_table_is_what_export_writes(hospital, name):
    frame, exported = getattr(Tables(hospital.folder), name)(), hospital.table(name)
    assert list(frame) == list(exported[0])
    key = "run_id" if name == "runs" else "patient_id"
    assert frame[key].tolist() == [row[key] for row in exported]


def test_a_past_run_is_read_from_the_history_and_audited(hospital):
    tables = Tables(hospital.folder)
    earlier, live = tables.runs()["run_id"]
    assert set(tables.risk_scores()["run_id"]) == {live}
    assert tables.history("risk_scores", live)["risk"].sum() == pytest.approx(
        tables.risk_scores()["risk"].sum()
    )
    assert {day.year for day in tables.history("risk_scores", earlier)["as_of"]} == {2022}
    with Warehouse.open(Workspace.open(hospital.folder)) as warehouse, warehouse.reading() as connection:
        assert f"risk_scores of run {earlier}" in connection.scalars(sa.select(audit.c.detail)).all()


def test_a_wrong_name_is_refused_and_makes_no_workspace(hospital, tmp_path):
    tables = Tables(hospital.folder)
    run = tables.runs()["run_id"][0]
    for read, words in (
        (lambda: Tables(tmp_path / "mistyped"), "not a workspace"),
        (lambda: tables.history("risk_scores", "yesterday"), "no run yesterday"),
        (lambda: tables.history("../records", run), "not one of"),
        (lambda: tables.history("shadow_scores", run), "stored no rows"),
        (lambda: tables.examples("ezaz"), "not one of"),
    ):
        with pytest.raises(UsageError, match=words):
            read()
    assert not (tmp_path / "mistyped").exists()
