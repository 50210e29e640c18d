"""The first half of a sweep as plain JSON data, the contents of `sweep.json`: who won, and how."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from fastdyna.analysis.statistics import interval
from fastdyna.measures import MEASURES

FORMAT_VERSION = 1
NEAR_THE_END = 0.05
"""A value drawn from a range is at its edge within this share of the range."""

Selection = dict[str, Any]


class Trial(NamedTuple):
    """The runs of one setting of one agent."""

    values: dict[str, Any]
    scores: Float[np.ndarray, " runs"]
    failed: int
    steps: int
    run_seconds: float


def select(
    config: dict[str, Any], axes: dict[str, dict[str, Any]], trials: dict[str, list[Trial]]
) -> Selection:
    """Every trial of every agent that has `axes`, with the winners. `config` is the sweep's."""
    measure, statistic = config["sweep"]["measure"], config["sweep"]["statistic"]
    agents = {}
    for label, tried in trials.items():
        estimates = interval([trial.scores for trial in tried], statistic, axis=1)
        rows = [
            {
                "values": trial.values,
                "score": estimate,
                "diverged": trial.failed,
                "steps": trial.steps,
                "run_seconds": trial.run_seconds,
                "per_run": trial.scores.tolist(),
            }
            for trial, estimate in zip(tried, estimates.by_point(), strict=True)
        ]
        best = ranked(rows, measure)[0]["values"]
        agents[label] = {
            "axes": axes[label],
            "best": best,
            "edges": _edges(axes[label], best),
            "trials": rows,
        }
    return {"format_version": FORMAT_VERSION, "config": config, "agents": agents}


def ranked(trials: list[dict[str, Any]], measure: str) -> list[dict[str, Any]]:
    """Best first. Fewer failures come first, since stopping early can flatter a score."""
    sign = 1 if MEASURES[measure].lower_is_better else -1
    return sorted(trials, key=lambda trial: (trial["diverged"], sign * trial["score"]["value"]))


def best_by(trials: list[dict[str, Any]], keys: tuple[str, ...], measure: str) -> dict[Any, Any]:
    """The best trial at each combination of `keys`, whose values are given as text."""
    return {
        tuple(spelled(trial["values"][key]) for key in keys): trial
        for trial in reversed(ranked(trials, measure))
    }


def is_numeric(axis: list[Any] | dict[str, Any]) -> bool:
    return isinstance(axis, dict) or all(type(value) in (int, float) for value in axis)


def _edges(axes: dict[str, Any], best: dict[str, Any]) -> dict[str, str]:
    """For each key whose winning value is at an end of its axis, "low" or "high"."""
    ends = {key: _end(axis, best[key]) for key, axis in axes.items() if is_numeric(axis)}
    return {key: end for key, end in ends.items() if end}


def _end(axis: list[float] | dict[str, Any], value: float) -> str | None:
    if isinstance(axis, dict):
        ordered, margin = np.array([axis["low"], value, axis["high"]], float), NEAR_THE_END
        low, at, high = np.log(ordered) if axis["log"] else ordered
    else:
        low, at, high, margin = min(axis), value, max(axis), 0
    if low == high or value == 0:  # no step size, chance or count lies below 0
        return None
    place = (at - low) / (high - low)
    return "low" if place <= margin else "high" if place >= 1 - margin else None


def edge_warnings(selection: Selection) -> list[str]:
    return [
        f"warning: the best {key} of {label}, {spelled(agent['best'][key])}, is at the {end} end"
        " of its axis; a better one may lie beyond"
        for label, agent in selection["agents"].items()
        for key, end in agent["edges"].items()
    ]


def spelled(value: Any) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def assignments(values: dict[str, Any]) -> str:
    return ", ".join(f"{key}={spelled(value)}" for key, value in values.items())
