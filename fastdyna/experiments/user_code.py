"""The modules that a config names, found without running them."""

import hashlib
import os
import sys
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fastdyna.settings import is_import_path


def modules(config: dict[str, Any]) -> list[str]:
    kinds = (table["kind"] for table in config.get("agents", {}).values())
    paths = filter(is_import_path, [config.get("env", {}).get("name"), *kinds])
    return sorted({path.partition(":")[0] for path in paths})


def checksums(config: dict[str, Any]) -> dict[str, str]:
    """Of each module that can be read. What it imports in turn is not covered."""
    found = {}
    for module in modules(config):
        with suppress(OSError, ValueError):
            if source := _source_of(module):
                found[module] = hashlib.sha256(Path(source).read_bytes()).hexdigest()
    return found


def _source_of(module: str) -> str | None:
    # `find_spec` on a dotted name would import the packages above it.
    package, *parts = module.split(".")
    local = None if package in sys.modules else PathFinder.find_spec(package, [os.getcwd()])
    spec = local or find_spec(package)
    for part in parts:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    return spec.origin if spec else None
