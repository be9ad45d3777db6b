"""Giving a cluster's workers this very package, and checking that their libraries are the driver's.

Workers import this module before anything is known of them, so it needs only the standard library.
"""

import re
import shutil
import sys
from importlib import metadata
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]


def copy_package(parent: Path) -> Path:
    """As a folder, since a zip import could not read our data files or keep numba's compiled code."""
    copy = parent / "oncorisk"
    for marker in _PACKAGE.glob("*/__init__.py"):
        shutil.copytree(
            marker.parent, copy / marker.parent.name, ignore=shutil.ignore_patterns("__pycache__")
        )
    for module in _PACKAGE.glob("*.py"):
        shutil.copy(module, copy)
    # A namespace package would be merged with any other release that the worker has installed.
    (copy / "__init__.py").touch()
    return copy


def needs() -> dict[str, str]:
    """This machine's version of Python and of each library that we depend on."""
    required = (each for each in metadata.requires("oncorisk") or () if "extra ==" not in each)
    names = ["Python", *(re.split(r"[^\w.-]", each)[0] for each in required)]
    return {name: found for name in names if (found := _version(name))}


def differences(needed: dict[str, str], _: object = None) -> list[str]:
    """Runs on a worker."""
    found = {name: _version(name) for name in needed}
    return [
        f"{name} {found[name] or 'missing'} (here {version})"
        for name, version in needed.items()
        if found[name] != version
    ]


def complaint(engine: str, reports: list[list[str]]) -> str | None:
    if not (every := sorted({each for report in reports for each in report})):
        return None
    return f"{engine}'s workers differ from this machine: {', '.join(every)}. Run both from the same image."


def _version(name: str) -> str | None:
    if name == "Python":
        return f"{sys.version_info.major}.{sys.version_info.minor}"
    try:
        return metadata.version(name).partition("+")[0]  # torch's CPU and CUDA builds may be mixed
    except metadata.PackageNotFoundError:
        return None
