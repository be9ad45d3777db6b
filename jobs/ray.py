"""Starting Ray. This is the only place that may: left to itself, Ray calls cloud metadata addresses."""

import logging
import os
import secrets
import signal
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

# Ray reads these when it is imported. A node that `ray start` starts needs them too.
os.environ.update(
    ENVIRONMENT := {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps every service on loopback
        "RAY_ENABLE_AUTO_CONNECT": "0",  # or a stray call after shutdown would start a bare Ray
        "RAY_AUTH_MODE": "token",
    }
)
if not (os.environ.get("RAY_AUTH_TOKEN") or os.environ.get("RAY_AUTH_TOKEN_PATH")):
    os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)

import ray
from ray.exceptions import GetTimeoutError, RayError, RayTaskError

from oncorisk.core.errors import OncoriskError, UsageError
from oncorisk.jobs import shipping
from oncorisk.jobs.progress import report
from oncorisk.jobs.reaper import reaping

_LOOPBACK = {"_node_ip_address": "127.0.0.1"}
_ONE_THREAD = {"NUMBA_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_states: dict[str, Any] = {}  # on a worker: what it loaded for the latest pool


@dataclass(frozen=True)
class RayEngine:
    cores: int
    gpus: int

    def spread(self, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        """An ordered map on Ray tasks; see `models.contract.Spread`."""
        shared = ray.put(function)
        # Ray gives each GPU task a fresh process unless max_calls is 0.
        task = ray.remote(num_cpus=1, num_gpus=self._gpu_share, max_calls=0)(_call)
        pending = [task.remote(shared, item) for item in items]
        return _watched((ray.get(each) for each in pending), len(items))

    def pool(
        self, factory: Callable[[], Any], work: Callable[[Any, Any], Any], items: Sequence[Any]
    ) -> list[Any]:
        """`work(state, item)` for each item, in order. Each worker makes its `state` once, by `factory()`."""
        # Ray moves a lost node's tasks to any free core, where its actors would wait for a new node.
        return list(self.spread(partial(_with_state, secrets.token_hex(8), factory, work), items))

    @property
    def _gpu_share(self) -> float:
        """Our models are small, so up to four workers share a GPU."""
        return 1 / min(4, -(-self.cores // self.gpus)) if self.gpus else 0


@contextmanager
def start_ray(scratch: Path, cores: int) -> Iterator[RayEngine]:
    """On this machine alone, and on loopback."""
    scratch.mkdir(parents=True, exist_ok=True)
    # Ray's Unix sockets need a path of about 43 bytes at most, so it reaches the scratch through a link.
    with TemporaryDirectory(prefix="or", dir="/tmp") as short, reaping(scratch, Path(short)):
        (link := Path(short, "r")).symlink_to(scratch.resolve())
        with _initialised(scratch, address="local", num_cpus=cores, _temp_dir=str(link), **_LOOPBACK):
            yield RayEngine(cores, int(ray.cluster_resources().get("GPU", 0)))


@contextmanager
def join_ray(scratch: Path, address: str, patience: float) -> Iterator[RayEngine]:
    """As a client, which starts no Ray process here and only dials the head."""
    # The head passes our options to a driver of its own, which the other nodes must be able to reach.
    options = _LOOPBACK if urlsplit(address).hostname in ("127.0.0.1", "localhost") else {}
    runtime = {"py_modules": [str(shipping.copy_package(scratch))], "env_vars": _ONE_THREAD}
    with ExitStack() as stack:
        try:
            stack.enter_context(_initialised(scratch, address=address, runtime_env=runtime, **options))
            check = ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(shipping.differences)
            reports = ray.get([check.remote(shipping.needs()) for _ in ray.nodes()], timeout=patience)
        except GetTimeoutError:
            raise OncoriskError(
                f"No Ray worker took a task within {patience:g} s (engines.start_seconds)."
            ) from None
        except (ConnectionError, RuntimeError, RayError) as error:  # nothing has touched patient data yet
            raise OncoriskError(
                f"The Ray cluster at {address} cannot be used. Check that its head is up, that it runs this "
                f"machine's image, and RAY_AUTH_TOKEN. {str(error).strip().splitlines()[-1][:300]}"
            ) from None
        if complaint := shipping.complaint("Ray", reports):
            raise UsageError(complaint)
        resources = ray.cluster_resources()
        yield RayEngine(max(1, int(resources.get("CPU", 0))), int(resources.get("GPU", 0)))


def private_home(scratch: Path) -> Path:
    """Ray asks which cloud it is on unless it finds this file in its HOME."""
    (home := scratch / "home").mkdir(parents=True, exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    return home


@contextmanager
def _initialised(scratch: Path, **options: Any) -> Iterator[None]:
    environment = _ONE_THREAD | {
        "HOME": str(private_home(scratch)),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
        "TRITON_HOME": os.environ.get("TRITON_HOME", str(Path.home())),
        # Workers may be given a role's files, which the private HOME would hide.
        "AWS_CONFIG_FILE": os.environ.get("AWS_CONFIG_FILE", str(Path.home() / ".aws/config")),
        "AWS_SHARED_CREDENTIALS_FILE": os.environ.get(
            "AWS_SHARED_CREDENTIALS_FILE", str(Path.home() / ".aws/credentials")
        ),
    }
    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        with patch.dict(os.environ, environment):
            ray.init(include_dashboard=False, logging_level=logging.ERROR, log_to_driver=False, **options)
        signal.signal(signal.SIGTERM, on_terminate)
        yield
    finally:
        ray.shutdown()


def _call(function: Callable[[Any], Any], item: Any) -> Any:
    return function(item)


def _with_state(pool: str, factory: Callable[[], Any], work: Callable[[Any, Any], Any], item: Any) -> Any:
    if pool not in _states:
        _states.clear()
        _states[pool] = factory()
    return work(_states[pool], item)


def _watched(results: Iterable[Any], total: int) -> Iterator[Any]:
    try:
        for done, result in enumerate(results, 1):
            report(done, total)
            yield result
    except RayTaskError as error:
        if isinstance(error.cause, OncoriskError):
            raise error.cause from None
        raise
