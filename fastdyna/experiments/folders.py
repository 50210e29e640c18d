"""Chooses and checks the folder that receives an experiment's results."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from fastdyna.errors import InputError
from fastdyna.experiments import storage

DEFAULT_PARENT = Path("results")


def ensure_writable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"cannot write results in {folder}: {error.strerror}; choose another --out"
        ) from error


def new_folder(parent: Path) -> Path:
    """A folder named after the time. Jobs that end in the same second each get their own."""
    stamp, attempts = time.strftime("%Y-%m-%d_%H-%M-%S"), count(2)
    folder = parent / stamp
    while True:
        with suppress(FileExistsError):
            folder.mkdir(parents=True)
            return folder
        folder = parent / f"{stamp}_{next(attempts)}"


def is_finished(folder: Path, config: dict[str, Any], backend: str) -> bool:
    """Whether `folder` already holds this experiment. One that holds another is refused."""
    stored = storage.stored_config(folder)
    if stored is None:
        return False
    difference = next(_differences(stored, config), None)
    if not difference and backend != "auto":
        used = {agent.backend for agent in storage.load(folder).agents.values()}
        difference = None if used == {backend} else f"it was not run with --backend {backend}"
    if difference:
        raise InputError(f"{folder} holds another experiment ({difference}); choose another --out")
    return True


def _differences(stored: Any, wanted: Any, keys: tuple[str, ...] = ()) -> Iterator[str]:
    where = ".".join(keys) or "config"
    if not (isinstance(stored, dict) and isinstance(wanted, dict)):
        if stored != wanted:
            yield f"its {where} is {stored}, not {wanted}"
    elif stored.keys() != wanted.keys():
        yield f"its {where} table has {', '.join(stored)}"
    else:
        for key in wanted:
            yield from _differences(stored[key], wanted[key], (*keys, key))
