"""Chooses and checks the folder that receives an experiment's results."""

import json
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, count
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from fastdyna import machine
from fastdyna.errors import InputError
from fastdyna.experiments import cluster, files, storage, user_code
from fastdyna.experiments.identity import difference

DEFAULT_PARENT = Path("results")
EXPERIMENT = "experiment.json"
CHECKPOINTS = "checkpoints"


class Claim(NamedTuple):
    folder: Path
    finished: bool
    """Whether the folder already holds the results. Then nothing may be stored in it."""
    leader: bool
    """Of several processes, only the leader stores and shows results. All of them simulate."""

    @property
    def checkpoints(self) -> Path:
        return self.folder / CHECKPOINTS


@contextmanager
def claim(out: Path | None, config: dict[str, Any], backend: str = "auto") -> Iterator[Claim]:
    """The folder `out`, or a new one, for this job alone and for this config, which is JSON.

    The experiment is finished once the folder has its summary, and the checkpoints then go.
    Call it before JAX computes anything, since the processes of a job meet here.
    """
    cluster.join()
    with ExitStack() as stack:
        folder, finished = cluster.from_leader(
            lambda: stack.enter_context(_own(out, config, backend))
        )
        yield Claim(Path(folder), finished, cluster.is_leader())
        cluster.barrier()


@contextmanager
def _own(out: Path | None, config: dict[str, Any], backend: str) -> Iterator[tuple[str, bool]]:
    """The folder, and whether it is finished."""
    if out and _check_holds(out, config, backend) and not (out / CHECKPOINTS).exists():
        _warn_of_edits(out, config)
        yield str(out), True
        return
    is_new = not (out and out.exists())
    ensure_writable(out or DEFAULT_PARENT)
    folder = out or new_folder(DEFAULT_PARENT)
    with _locked(folder):
        # Another process may have come and gone since the first look.
        finished = _check_holds(folder, config, backend)
        for left_by_a_kill in chain(
            folder.glob(files.PARTIAL_FILES), (folder / CHECKPOINTS).rglob(files.PARTIAL_FILES)
        ):
            left_by_a_kill.unlink(missing_ok=True)
        _warn_of_edits(folder, config)
        if not finished:
            _begin_or_resume(folder, config, backend)
        if not out:
            print(f"if this is stopped, resume it by adding --out {folder}", file=sys.stderr)
        try:
            yield str(folder), finished
        except Exception:
            _give_up_if_unused(folder, is_new)
            raise
        finally:
            if (folder / storage.SUMMARY).exists():
                shutil.rmtree(folder / CHECKPOINTS, ignore_errors=True)


def _begin_or_resume(folder: Path, config: dict[str, Any], backend: str) -> None:
    path, versions = folder / EXPERIMENT, machine.versions()
    if not path.exists():
        begun = {"config": config, "backend": backend, "versions": versions}
        files.write_json(path, begun | {"modules": user_code.checksums(config)})
        return
    with files.reading(path):
        before = json.loads(path.read_bytes()).get("versions", {})
        changed = [f"{name} {old}" for name, old in before.items() if versions.get(name) != old]
    if changed:
        print(
            f"warning: {folder} was started with {', '.join(changed)}; its runs are kept, but the"
            " results may not have the bits of an unbroken run under either version",
            file=sys.stderr,
        )


def _warn_of_edits(folder: Path, config: dict[str, Any]) -> None:
    """No refusal, since an edit may change nothing and the runs may have taken days."""
    if not (path := folder / EXPERIMENT).exists():
        return
    now = user_code.checksums(config)
    with files.reading(path):
        before = json.loads(path.read_bytes()).get("modules", {})
        edited = [module for module, old in before.items() if now.get(module, old) != old]
    if edited:
        print(
            f"warning: {', '.join(edited)} changed after {folder} was started, and the runs that"
            " it holds are kept; to run the new code from the start, choose another --out",
            file=sys.stderr,
        )


def _give_up_if_unused(folder: Path, is_new: bool) -> None:
    """After a refusal or a fault, leaves the folder free for a corrected config or model."""
    if not (any((folder / CHECKPOINTS).rglob("*.npz")) or (folder / storage.SUMMARY).exists()):
        (folder / EXPERIMENT).unlink(missing_ok=True)
        shutil.rmtree(folder / CHECKPOINTS, ignore_errors=True)
        if is_new:
            with suppress(OSError):
                folder.rmdir()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    try:
        held = filelock.FileLock(folder / CHECKPOINTS / "lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(
            f"another process is working in {folder}; wait for it, or choose another --out"
        ) from None
    with held:
        yield


def ensure_writable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"cannot write results in {folder}: {error.strerror}; choose another --out"
        ) from error


def new_folder(parent: Path) -> Path:
    """A folder named after the time. Jobs that start in the same second each get their own."""
    stamp, attempts = time.strftime("%Y-%m-%d_%H-%M-%S"), count(2)
    folder = parent / stamp
    while True:
        with suppress(FileExistsError):
            folder.mkdir(parents=True)
            return folder
        folder = parent / f"{stamp}_{next(attempts)}"


def _check_holds(folder: Path, config: dict[str, Any], backend: str) -> bool:
    """Whether `folder` holds this experiment, finished. One that holds another is refused."""
    finished, path = storage.stored_config(folder), folder / EXPERIMENT
    stored, asked = finished, None
    if path.exists():
        with files.reading(path):
            experiment = json.loads(path.read_bytes())
            stored, asked = experiment["config"], experiment["backend"]
    if stored is None:
        return False
    reason = None
    with files.reading(path if path.exists() else folder / storage.SUMMARY):
        if found := difference(stored, json.loads(json.dumps(config))):
            reason = f"its {found.key} is {found.first}, not {found.second}"
    if not reason and backend != asked:
        if finished is None:
            reason = f"it was started with --backend {asked}"
        elif backend != "auto" and storage.stored_backends(folder) != {backend}:
            reason = f"it was not run with --backend {backend}"
    if reason:
        raise InputError(f"{folder} holds another experiment ({reason}); choose another --out")
    return finished is not None
