"""Spark and Ray for one command: each starts on first use, and both stop when the command ends."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from operator import methodcaller
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oncorisk.core import storage
from oncorisk.core.errors import UsageError
from oncorisk.core.scratch import local_scratch
from oncorisk.jobs.prerequisites import is_submitted
from oncorisk.jobs.progress import stage
from oncorisk.warehouse.scratch import new_folder, private_scratch
from oncorisk.warehouse.workspace import Workspace

if TYPE_CHECKING:
    from pyspark import SparkContext

    from oncorisk.jobs.ray import RayEngine


class Engines(ExitStack):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._settings = workspace.settings.engines
        self._copies: dict[Path, Path] = {}
        self.spark_is_remote = bool(self._settings.spark_master) or is_submitted()

    @property
    def cores(self) -> int:
        """Spark's. A cluster's are those that it has given us by now."""
        return self.spark.defaultParallelism if self.spark_is_remote else self._settings.cores

    @cached_property
    def scratch(self) -> Path:
        """A folder that the workers share. It is wiped when the command ends."""
        return self.enter_context(private_scratch(self._workspace))

    @cached_property
    def private(self) -> Path:
        """The same on this machine's own disk."""
        return (
            self.enter_context(local_scratch()) if storage.is_remote(self._workspace.root) else self.scratch
        )

    def shared(self, folder: Path) -> Path:
        """This folder, or a copy of it if the workers cannot see it."""
        on_cluster = self.spark_is_remote or self._settings.ray_address
        if not on_cluster or storage.is_remote(folder) or self._workspace.root in folder.parents:
            return folder
        if folder not in self._copies:
            storage.copy_tree(folder, copy := new_folder(self.scratch))
            self._copies[folder] = copy
        return self._copies[folder]

    @cached_property
    def spark(self) -> "SparkContext":
        from oncorisk.jobs.spark import join_spark, map_on, start_spark

        settings, scratch = self._settings, self.private / "spark"
        given = {name: value.get_secret_value() for name, value in settings.spark_conf.items()}
        with stage("Starting Spark"):
            if not self.spark_is_remote:
                return self.enter_context(start_spark(scratch, settings.cores, given))
            properties = self._cluster_properties() | given
            spark = self.enter_context(join_spark(scratch, properties, settings.start_seconds))
            self._require_workspace("Spark", partial(map_on, spark), spark.defaultParallelism)
            return spark

    @cached_property
    def ray(self) -> "RayEngine":
        settings, scratch = self._settings, self.private / "ray"
        with stage("Starting Ray"):
            from oncorisk.jobs.ray import join_ray, start_ray

            if not settings.ray_address:
                return self.enter_context(start_ray(scratch, settings.cores))
            ray = self.enter_context(join_ray(scratch, settings.ray_address, settings.start_seconds))
            self._require_workspace("Ray", ray.spread, ray.cores)
            return ray

    def _cluster_properties(self) -> dict[str, str]:
        connector = self._workspace.settings.kafka.jars
        jars = ",".join(map(str, connector.resolve().glob("*.jar"))) if connector else ""
        properties = {"spark.master": self._settings.spark_master, "spark.jars": jars}
        # Or else a stream's tasks would get a folder of their own, without our package in it.
        properties["spark.sql.artifact.isolation.enabled"] = "false"
        return {name: value for name, value in properties.items() if value}

    def _require_workspace(self, engine: str, spread: Callable[..., Iterable[bool]], cores: int) -> None:
        if not all(spread(methodcaller("exists"), [self._workspace.root / "format.json"] * cores)):
            raise UsageError(
                f"{engine}'s workers cannot see {self._workspace.root}. "
                "Put the workspace on S3, or on a disk that every machine mounts at that path."
            )

    def spread(self, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterable[Any]:
        return self.ray.spread(function, items)

    def pool(
        self, factory: Callable[[], Any], work: Callable[[Any, Any], Any], items: Sequence[Any]
    ) -> list[Any]:
        return self.ray.pool(factory, work, items)
