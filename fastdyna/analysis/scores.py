"""One score for each run, by any measure, and in the shapes that other libraries take."""

from typing import Any

import numpy as np
from jaxtyping import Float

from fastdyna.analysis.results import AgentResults, Results
from fastdyna.errors import InputError
from fastdyna.measures import measures_of


def run_scores(results: Results, measure: str | None = None) -> dict[str, np.ndarray]:
    """By label, each run's score. The default measure is the experiment's main one."""
    config, measure = results.config, checked_measure(results.config, measure)
    return {label: _scores(agent, measure, config) for label, agent in results.agents.items()}


def checked_measure(config: dict[str, Any], measure: str | None) -> str:
    known = measures_of(config)
    if measure and measure not in known:
        raise InputError(f"this experiment has no measure {measure!r}; it has {', '.join(known)}")
    return measure or known[0]


def _scores(
    agent: AgentResults, measure: str, config: dict[str, Any]
) -> Float[np.ndarray, " runs"]:
    evaluated = config["eval_episodes"]
    if measure == "msre":
        return agent.scores(evaluated)
    if measure == "cumulative_reward":
        return np.asarray(agent.cumulative_reward)[:, -1].astype(np.float64)
    by_episode = agent.returns if measure == "mean_return" else episode_lengths(agent, config)
    return by_episode[:, -evaluated:].mean(axis=1, dtype=np.float64)


def episode_lengths(agent: AgentResults, config: dict[str, Any]) -> np.ndarray:
    """An episode that a failed run never reached counts as cut, not as one of no steps."""
    longest = config["env"].get("max_steps") or max(agent.lengths.max(), agent.steps.max(), 1)
    return np.where(agent.lengths > 0, agent.lengths, longest)


def to_rliable(*tasks: Results, measure: str | None = None) -> dict[str, np.ndarray]:
    """By label, a matrix of scores with a row for each run and a column for each experiment."""
    columns = [run_scores(results, measure) for results in tasks]
    if len({(frozenset(task.agents), task.config["runs"]) for task in tasks}) != 1:
        raise ValueError("give one or more experiments with the same agents and number of runs")
    return {label: np.column_stack([task[label] for task in columns]) for label in columns[0]}


def run_rows(results: Results) -> list[dict[str, Any]]:
    """A row for each agent and run, with every measure."""
    others = [name for name in measures_of(results.config) if name != "msre"]
    scores = {name: run_scores(results, name) for name in ("msre", *others)}
    return [
        {
            "agent": label,
            "kind": results.config["agents"][label]["kind"],
            "run": run,
            "msre": float(scores["msre"][label][run]),
            "steps": int(agent.steps[run]),
            "failed": bool(agent.failed[run]),
        }
        | {name: float(scores[name][label][run]) for name in others}
        for label, agent in results.agents.items()
        for run in range(len(agent.steps))
    ]


def to_pandas(results: Results) -> Any:
    """A `DataFrame` of the rows of `runs.csv`, with the labels as they are. Needs pandas."""
    import pandas  # type: ignore[import-untyped]

    return pandas.DataFrame(run_rows(results))
