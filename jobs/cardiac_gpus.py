"""Training each LSTM-D on several GPUs at once, through Ray Train, when the operator asks for it."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oncorisk.core import storage
from oncorisk.core.errors import UsageError
from oncorisk.core.settings import Settings
from oncorisk.models.contract import Spread
from oncorisk.warehouse.scratch import subfolder

if TYPE_CHECKING:
    from oncorisk.jobs.engines import Engines


def spread_for(settings: Settings, engines: "Engines") -> Spread:
    gpus = settings.cardiac.gpus
    if gpus == 1:
        return engines.spread
    # Ray Train would wait for ever for workers that it cannot place.
    if min(engines.ray.gpus, engines.ray.cores) < gpus:
        raise UsageError(
            f"cardiac.gpus is {gpus}, but there are {engines.ray.gpus} GPUs and {engines.ray.cores} cores. "
            "Each worker needs one of both; lower the setting."
        )
    return partial(networks_together, engines.spread, engines.scratch, gpus, True)


def networks_together(
    spread: Spread,
    scratch: Path,
    workers: int,
    use_gpu: bool,
    function: Callable[[Any], Any],
    jobs: Sequence[Any],
) -> Iterator[Any]:
    """One group of workers fits the networks in turn. The other learners then run as ordinary tasks."""
    from ray.train import RunConfig, ScalingConfig
    from ray.train.torch import TorchTrainer
    from safetensors.numpy import load

    from oncorisk.models.cardiac.committee import NETWORKS

    networks = {at: job for at, job in enumerate(jobs) if job.plan.learner in NETWORKS}
    with subfolder(scratch) as folder:
        remote = storage.on_s3(folder)
        TorchTrainer(
            lambda: _fit_each(function, networks, folder),
            scaling_config=ScalingConfig(num_workers=workers, use_gpu=use_gpu),
            run_config=RunConfig(
                storage_path=remote.in_arrow if remote else str(folder),
                storage_filesystem=remote and remote.access.arrow,
            ),
        ).fit()
        others = iter(spread(function, [job for at, job in enumerate(jobs) if at not in networks]))
        for at in range(len(jobs)):
            yield load((folder / f"{at}.safetensors").read_bytes()) if at in networks else next(others)


def _fit_each(function: Callable[[Any], Any], jobs: dict[int, Any], folder: Path) -> None:
    from safetensors.numpy import save
    from torch import distributed

    for at, job in jobs.items():
        fitted = function(job)
        if distributed.get_rank() == 0:
            storage.write_whole(folder / f"{at}.safetensors", save(fitted))
