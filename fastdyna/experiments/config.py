"""Turns a TOML file and command-line overrides into a checked config with nothing left out.

Nothing here imports JAX, so bad input is refused at once.
"""

import tomllib
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from fastdyna.errors import InputError
from fastdyna.experiments import machine
from fastdyna.experiments.validation import validated
from fastdyna.settings import AGENTS, ENVIRONMENTS, THESIS_AGENTS, Settings, Whole, unknown

Table = dict[str, Any]

EVAL_EPISODES = 1200
MAX_LABEL_LENGTH = 64
BYTES_PER_EPISODE = 12  # a return, a length and an error

Episodes = Annotated[Whole, Field(ge=1, le=10**8)]


class ExperimentSettings(Settings):
    runs: Annotated[Whole, Field(ge=1, le=10**6)] = 30
    episodes: Episodes = 30_000
    eval_episodes: Episodes | None = None
    # `jax.random.key` drops the higher bits, so seed 2³² would repeat seed 0.
    seed: Annotated[Whole, Field(ge=0, le=2**32 - 1)] = 0
    env: Table = Field(default_factory=dict)
    agents: Table = Field(default_factory=dict)


def load_config(
    path: Path | None = None, *, overrides: Sequence[str] = (), labels: Sequence[str] | None = None
) -> Table:
    """The resolved config of a command: the file, then each `KEY=VALUE`, then `--agents`."""
    config = read_config(path) if path else {}
    in_file = _table(config.get("agents", {}), "agents")
    # Spell out the default agents first, so that changing one does not drop the others.
    config["agents"] = in_file or {kind: {} for kind in THESIS_AGENTS}
    present = set(config["agents"])

    changes = [_parse_override(override) for override in overrides]
    for keys, value in changes:
        _assign(config, keys, value)

    tables = _table(config["agents"], "agents")
    if labels is None:
        labels = [label for label in tables if label in present or _has_kind(tables[label])]
    known: Table = {kind: {} for kind in AGENTS} | tables
    for label in labels:
        if label not in known:
            raise InputError(f"--agents: {unknown('agent', label, known)}")
    for label, table in tables.items():
        _resolve_agent(label, table, known.keys() - {label})
    for keys, _ in changes:
        if keys[0] == "agents" and len(keys) > 1 and keys[1] not in labels:
            raise InputError(
                f"--set {'.'.join(keys)} would change nothing, since this experiment runs only"
                f" {', '.join(labels)}; name {keys[1]} in --agents"
            )
    return resolve(config | {"agents": {label: known[label] for label in labels}})


def read_config(path: Path) -> Table:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error


def resolve(config: Table) -> Table:
    """Check `config` and fill in every default. The outcome resolves to itself."""
    given = validated(ExperimentSettings, config)
    eval_episodes = given.eval_episodes or min(EVAL_EPISODES, given.episodes)
    if eval_episodes > given.episodes:
        raise InputError(
            f"eval_episodes must be at most episodes ({given.episodes:_}), not {eval_episodes:_}"
        )
    tables = given.agents or {kind: {} for kind in THESIS_AGENTS}
    resolved = given.model_dump() | {
        "eval_episodes": eval_episodes,
        "env": _resolve_env(given.env),
        "agents": {label: _resolve_agent(label, table) for label, table in tables.items()},
    }
    _check_record_fits(len(tables), given.runs, given.episodes)
    return resolved


def _resolve_env(table: Table) -> Table:
    values = dict(table)
    name = _one_of(ENVIRONMENTS, values.pop("name", "tmaze"), "environment", "env.name")
    return {"name": name} | validated(ENVIRONMENTS[name], values, "env").model_dump()


def _resolve_agent(label: str, table: Any, other_labels: Collection[str] = AGENTS) -> Table:
    where = f"agents.{label}"
    if not (0 < len(label.strip()) <= MAX_LABEL_LENGTH and label.isprintable()) or (
        set(label) & set(",/\\")
    ):
        raise InputError(
            f"agents: label {label!r} must have 1 to {MAX_LABEL_LENGTH} printable characters,"
            " with no comma or slash"
        )
    values = dict(_table(table, where))
    if "kind" not in values and label not in AGENTS:
        raise InputError(
            f"agents: {unknown('agent', label, sorted(other_labels))}"
            f" (a label of your own needs {where}.kind)"
        )
    kind = _one_of(AGENTS, values.pop("kind", label), "kind", f"{where}.kind")
    if label in AGENTS and kind != label:
        raise InputError(f"{where}: this label names another kind than {kind}; choose a new one")
    schema, defaults = AGENTS[kind]
    values = validated(schema, defaults | values, where).model_dump()
    if "beta" in values and values["beta"] is None:
        values["beta"] = values["alpha"]
    return {"kind": kind} | values


def _check_record_fits(agents: int, runs: int, episodes: int) -> None:
    size = agents * runs * episodes * BYTES_PER_EPISODE
    limit = machine.memory_bytes() // 3  # statistics and storage work on copies
    if size > limit:
        raise InputError(
            f"{agents} agents × {runs:_} runs × {episodes:_} episodes would record"
            f" {machine.gigabytes(size)}, and the limit is {machine.gigabytes(limit)}, a third of"
            " this machine's memory; lower runs or episodes, or choose fewer agents"
        )


def _parse_override(override: str) -> tuple[list[str], Any]:
    key, _, text = override.rpartition("=")
    try:
        nested = tomllib.loads(f"{key} = 0")
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"--set takes KEY=VALUE, as in env.slip=0.1, not {override!r}") from error
    keys = []
    while nested:
        name, nested = nested.popitem()
        keys.append(name)
    return keys, _parse_value(text.strip())


def _parse_value(text: str) -> Any:
    """A number as Python writes it, else a TOML value, else the text itself."""
    for parse in (int, float, lambda text: tomllib.loads(f"value = {text}")["value"]):
        with suppress(ValueError):
            return parse(text)
    return text


def _assign(config: Table, keys: list[str], value: Any) -> None:
    table = config
    for depth, key in enumerate(keys[:-1], start=1):
        table = _table(table.setdefault(key, {}), ".".join(keys[:depth]))
    table[keys[-1]] = value


def _table(value: Any, where: str) -> Table:
    if not isinstance(value, dict):
        raise InputError(f"{where} must be a table, not {value!r}")
    return value


def _has_kind(table: Any) -> bool:
    return isinstance(table, dict) and "kind" in table


def _one_of(known: Collection[str], name: Any, what: str, where: str) -> str:
    if not isinstance(name, str) or name not in known:
        raise InputError(f"{where}: {unknown(what, str(name), known)}")
    return name
