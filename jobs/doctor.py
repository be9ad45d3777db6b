"""Check that this machine and workspace can run a night."""

import platform
import shutil
import stat
from collections.abc import Callable

from oncorisk.core import storage
from oncorisk.core.errors import OncoriskError, UsageError
from oncorisk.jobs.engines import Engines
from oncorisk.jobs.prerequisites import require_java
from oncorisk.warehouse.scratch import private_scratch
from oncorisk.warehouse.workspace import Workspace

_LEAST_FREE_BYTES = 2 * 10**9


def doctor(workspace: Workspace) -> None:
    checks: dict[str, Callable[[Workspace], str]] = {
        "Python": lambda _: platform.python_version(),
        "Java": lambda _: str(require_java()),
        "Workspace": _folder,
        "Settings": lambda workspace: f"time zone {workspace.settings.timezone}",
        "Code lists": _code_lists,
        "Warehouse": _warehouse,
        "Models": _models,
        "Spark": _spark,
        "Ray": _ray,
    }
    failed = []
    for name, check in checks.items():
        try:
            print(f"ok      {name}: {check(workspace)}", flush=True)
        except OncoriskError as problem:
            print(f"FAILED  {name}: {problem}", flush=True)
            failed.append(name)
    if failed:
        raise UsageError(f"These checks failed: {', '.join(failed)}.")


def _folder(workspace: Workspace) -> str:
    if bucket := storage.on_s3(workspace.root):
        with private_scratch(workspace) as scratch:
            storage.write_whole(scratch / "check", "")
        return f"{bucket}, {'with' if bucket.keeps_versions else 'without'} versioning"
    if stat.S_IMODE(workspace.root.stat().st_mode) & 0o077:
        raise UsageError(f"Other users can open {workspace.root}. Run `chmod 700` on it.")
    free = shutil.disk_usage(workspace.root).free
    if free < _LEAST_FREE_BYTES:
        raise UsageError(f"Only {free / 1e9:.1f} GB is free for {workspace.root}. Make room.")
    return f"{workspace.root}, {free / 1e9:,.0f} GB free"


def _code_lists(workspace: Workspace) -> str:
    from oncorisk.core.codes import CodeMap

    local = "with" if workspace.local_codes.exists() else "no"
    return f"{CodeMap.load(workspace.local_codes).fingerprint}, {local} local codes"


def _warehouse(workspace: Workspace) -> str:
    from oncorisk.warehouse.sql import Warehouse

    with Warehouse.open(workspace) as warehouse:
        return warehouse.engine.dialect.name


def _models(workspace: Workspace) -> str:
    from oncorisk.serving.catalog import in_service
    from oncorisk.warehouse.registry import Registry

    return ", ".join(in_service(Registry(workspace.models))) or "none trained; the published scores need none"


def _spark(workspace: Workspace) -> str:
    from oncorisk.jobs.spark import map_on

    with Engines(workspace) as engines:
        map_on(engines.spark, str, [None])
        return f"{engines.spark.version} on {engines.cores} cores"


def _ray(workspace: Workspace) -> str:
    with Engines(workspace) as engines:
        list(engines.spread(str, [None]))
        return f"{engines.ray.cores} cores, {engines.ray.gpus} GPUs"
