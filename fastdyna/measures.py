"""The scores that a run can be judged by. Nothing here imports NumPy, as configs name them."""

from typing import Any, NamedTuple


class Measure(NamedTuple):
    title: str
    lower_is_better: bool


MEASURES = {
    "msre": Measure("Mean squared return error", lower_is_better=True),
    "steps_per_episode": Measure("Steps per episode", lower_is_better=True),
    "mean_return": Measure("Discounted return", lower_is_better=False),
    "cumulative_reward": Measure("Cumulative reward", lower_is_better=False),
}

_ONE_GOAL_MAZES = ("dyna_maze", "blocking_maze", "shortcut_maze")


def measures_of(config: dict[str, Any]) -> tuple[str, ...]:
    """The measures that make sense of an experiment, its main one first."""
    name = config["env"]["name"]
    if "steps" in config:
        return "cumulative_reward", "msre"
    if name == "tmaze":
        return ("msre",)
    if name in _ONE_GOAL_MAZES:
        return "steps_per_episode", "mean_return", "msre"
    # Elsewhere a short episode may be a bad one, and the optimal return may be unknown.
    return "mean_return", "steps_per_episode", "msre"


def describe(measure: str, config: dict[str, Any]) -> str:
    """A measure's title, and the part of a run that it covers."""
    title, evaluated = MEASURES[measure].title, config["eval_episodes"]
    if measure == "cumulative_reward":
        return f"{title} after {config['steps']:,} steps"
    if "steps" in config:
        return f"{title}, at most the last {evaluated:,} episodes"
    if evaluated == config["episodes"]:
        return f"{title}, all {evaluated:,} episodes"
    return f"{title}, last {evaluated:,} of {config['episodes']:,} episodes"
