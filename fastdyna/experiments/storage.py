"""The files of a finished experiment. Each is written atomically and none uses pickle."""

import csv
import io
import json
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO
from zipfile import BadZipFile

import numpy as np

from fastdyna.analysis.results import AgentResults, Results, Samples
from fastdyna.analysis.scores import run_rows
from fastdyna.analysis.summary import FORMAT_VERSION, Summary
from fastdyna.errors import InputError
from fastdyna.experiments.config import unit_of

SUMMARY = "summary.json"
EPISODES = "episodes.npz"
RUNS = "runs.csv"
GENERATORS = "generators.npz"
GENERATORS_VERSION = 1
PARTIAL_FILES = ".*.partial"

Parts = dict[str, dict[str, np.ndarray]]

_ARRAYS = ("returns", "lengths", "errors", "steps", "failed")
_SCALARS = ("backend", "compile_seconds", "run_seconds")

_DAMAGE = (
    *(ValueError, TypeError, AttributeError, IndexError, EOFError, RuntimeError),
    *(BadZipFile, SyntaxError, TokenError),
)

# What pandas or a spreadsheet reads as a formula, number, date, truth value or missing value.
_MISREAD = re.compile(
    r"[\W\d].*|(n/?a|nan|null|none|true|false|inf|infinity)\s*"
    r"|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W*\d[\W\d]*",
    re.IGNORECASE | re.DOTALL,
)


def save(results: Results, summary: Summary, folder: Path) -> None:
    """Store an experiment. The summary comes last, so a folder that has one is complete."""
    with atomic_write(folder / EPISODES) as file:
        np.savez(file, **_arrays(results))
    trained = {label: x.generators for label, x in results.agents.items() if x.generators}
    if trained:
        write_archive(folder / GENERATORS, GENERATORS_VERSION, trained)
    write(folder / RUNS, _runs_csv(results))
    write_json(folder / SUMMARY, summary)


def load(folder: Path) -> Results:
    """The experiment that `save` stored in a folder, apart from its generators."""
    summary = _read_summary(folder)
    with reading(folder / SUMMARY):
        config, maze = summary["config"], summary["maze"]
        shape = (config["runs"], config[unit_of(config)])
        provenance = {key: summary[key] for key in ("versions", "device")}
        scalars = {
            label: {name: summary["agents"][label][name] for name in _SCALARS}
            for label in config["agents"]
        }
    path = folder / EPISODES
    with reading(path), path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
        agents = {label: _agent(arrays, label, scalars[label]) for label in scalars}
    if any(_budgeted(agent, config).shape != shape for agent in agents.values()):
        raise InputError(f"{path} does not hold the runs and episodes that {SUMMARY} describes")
    return Results(config, agents, maze, provenance)


def _budgeted(agent: AgentResults, config: dict[str, Any]) -> np.ndarray:
    """The array that has a column for each unit of the budget."""
    return np.asarray(agent.cumulative_reward) if "steps" in config else agent.errors


def stored_config(folder: Path) -> dict[str, Any] | None:
    """The config of the finished experiment in a folder, or None if it holds none."""
    return _read_summary(folder)["config"] if (folder / SUMMARY).exists() else None


def stored_backends(folder: Path) -> set[str]:
    """The back ends that the finished experiment in a folder ran on."""
    with reading(folder / SUMMARY):
        return {agent["backend"] for agent in _read_summary(folder)["agents"].values()}


def as_json(summary: Summary) -> str:
    return json.dumps(summary, indent=2, allow_nan=False)


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is complete."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = str(path)  # a full disk does not say where
        raise
    finally:
        partial.unlink(missing_ok=True)


def write(path: Path, content: str | bytes) -> None:
    with atomic_write(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def write_all(folder: Path, files: Iterable[tuple[str, bytes]]) -> None:
    for name, content in files:
        write(folder / name, content)


def write_json(path: Path, data: dict[str, Any]) -> None:
    write(path, f"{as_json(data)}\n")


def read_json(path: Path, version: int) -> dict[str, Any]:
    with reading(path):
        data = json.loads(path.read_bytes())
        _check_version(path, data["format_version"], version)
    return data


def write_archive(path: Path, version: int, parts: Parts) -> None:
    """An .npz file with the arrays `PART/NAME`, and a JSON `header` that lists them."""
    header = {"format_version": version, "parts": {part: list(x) for part, x in parts.items()}}
    arrays: dict[str, Any] = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
    arrays |= {f"{part}/{name}": x for part, named in parts.items() for name, x in named.items()}
    with atomic_write(path) as file:
        np.savez(file, **arrays)


def read_archive(path: Path, version: int) -> Parts:
    with reading(path), path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
        header = json.loads(arrays["header"].tobytes())
        _check_version(path, header["format_version"], version)
        return {
            part: {name: arrays[f"{part}/{name}"] for name in names}
            for part, names in header["parts"].items()
        }


def _check_version(path: Path, found: Any, readable: int) -> None:
    if found != readable:
        raise InputError(f"{path} has format {found!r}, but this fastdyna reads format {readable}")


def _arrays(results: Results) -> dict[str, Any]:
    arrays: dict[str, Any] = {}
    for label, agent in results.agents.items():
        arrays |= {f"{label}/{name}": getattr(agent, name) for name in _ARRAYS}
        if agent.cumulative_reward is not None:
            arrays[f"{label}/cumulative_reward"] = agent.cumulative_reward
        if agent.samples is not None:
            arrays |= dict(zip(_sample_keys(label), agent.samples, strict=True))
    return arrays


def _agent(arrays: np.lib.npyio.NpzFile, label: str, scalars: dict[str, Any]) -> AgentResults:
    keys = _sample_keys(label)
    samples = Samples(*(arrays[key] for key in keys)) if keys[0] in arrays else None
    fields: dict[str, Any] = {name: arrays[f"{label}/{name}"] for name in _ARRAYS}
    fields["cumulative_reward"] = arrays.get(f"{label}/cumulative_reward")
    return AgentResults(**fields, **scalars, samples=samples)


def _sample_keys(label: str) -> list[str]:
    return [f"{label}/sample_{field}" for field in Samples._fields]


def _runs_csv(results: Results) -> str:
    rows = run_rows(results)
    return as_csv(list(rows[0]), (row.values() for row in rows))


def as_csv(header: list[str], rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(chain([header], (map(_as_text, row) for row in rows)))
    return text.getvalue()


def _as_text(cell: Any) -> Any:
    # Quoting does not keep a cell as text, in pandas or a spreadsheet; an apostrophe does.
    return f"'{cell}" if isinstance(cell, str) and _MISREAD.fullmatch(cell) else cell


def _read_summary(folder: Path) -> Summary:
    summary = read_json(folder / SUMMARY, FORMAT_VERSION)
    with reading(folder / SUMMARY):
        _check_config(summary["config"])
    return summary


def _check_config(config: dict[str, Any]) -> None:
    """Touch what the tables and figures need, so that a fault is blamed on the file."""
    kinds = [table["kind"] for table in config["agents"].values()]
    counts = [config[key] for key in ("runs", "eval_episodes")]
    counts += [config[unit_of(config)], len(config["env"]), len(kinds)]
    if not all(isinstance(count, int) and count > 0 for count in counts):
        raise ValueError("its config has no agents, or a count that is not a positive integer")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn any fault in a stored file into a message that names it."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{path} is missing; is this a finished experiment's folder?") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    except KeyError as error:
        raise InputError(f"{path} is damaged: missing entry ({error.args[0]})") from error
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged: {error}") from error
