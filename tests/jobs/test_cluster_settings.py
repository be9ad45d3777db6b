import pytest

from oncorisk.core.errors import UsageError
from oncorisk.jobs import shipping
from oncorisk.warehouse.workspace import Workspace


def test_spark_properties_are_read_quoted_or_not_and_never_stored(workspace):
    workspace.settings_file.write_text(
        "[engines.spark_conf]\nspark.cores.max = 64\nspark.authenticate = true\n"
        '"spark.authenticate.secret" = "Hush"'
    )
    settings = Workspace.open(workspace.root).settings
    assert {name: value.get_secret_value() for name, value in settings.engines.spark_conf.items()} == {
        "spark.cores.max": "64",
        "spark.authenticate": "true",
        "spark.authenticate.secret": "Hush",
    }
    assert "Hush" not in repr(settings.model_dump(mode="json"))


def test_a_ray_address_must_be_a_client_s(workspace, monkeypatch):
    monkeypatch.setenv("ONCORISK_ENGINES__RAY_ADDRESS", "head:6379")
    with pytest.raises(UsageError, match="ray://"):
        Workspace.open(workspace.root).settings  # noqa: B018


def test_a_worker_with_other_libraries_is_told_apart():
    needs = shipping.needs()
    assert shipping.complaint("Spark", [shipping.differences(needs)]) is None
    complaint = shipping.complaint(
        "Spark", [[], shipping.differences(needs | {"pyarrow": "0.1", "absent": "2"})]
    )
    assert f"absent missing (here 2), pyarrow {needs['pyarrow']} (here 0.1)" in complaint
