"""The training patients that a 3-D map shows behind one patient."""

from typing import Any

from oncorisk.core import storage
from oncorisk.serving.web.site import Site
from oncorisk.warehouse.registry import Registry

_MOST_POINTS = 800


def cloud_of(site: Site, model: str, version: str) -> dict[str, Any]:
    """From the model's card. If the model is not in this workspace, the map shows her matches alone."""
    registry = Registry(site.workspace.models)
    if version not in registry.versions(model):
        return {}
    return site.keep(("cloud", model), version, lambda: _read(registry, model, version))


def _read(registry: Registry, model: str, version: str) -> dict[str, Any]:
    from oncorisk.models.evaluation.card import Card
    from oncorisk.models.evaluation.exhibits import Scatter

    for each in storage.loaded(registry.get(model, version).folder, Card.load).exhibits:
        if isinstance(each, Scatter):
            step = len(each.points) // _MOST_POINTS + 1
            return {
                "points": each.points[::step],
                "group": each.group[::step],
                "group_names": each.group_names,
                "group_risks": each.group_risks,
            }
    return {}
