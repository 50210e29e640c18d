"""The mazes of Sutton and Barto's chapter 8. Each also takes `slip`, `discount` and `max_steps`."""

from typing import Any

from fastdyna.envs.gridworld import GridWorld
from fastdyna.envs.maps import Regime
from fastdyna.envs.schedule import Schedule
from fastdyna.settings import Settings
from fastdyna.settings.envs import BlockingMazeSettings, ShortcutMazeSettings
from fastdyna.traced import check_values

_DYNA_MAZE = """
    .......#G
    ..#....#.
    S.#....#.
    ..#......
    .....#...
    .........
"""
_BARRIER_MAZE = """
    ........G
    .........
    .........
    {}
    .........
    ...S.....
"""


def dyna_maze(**values: Any) -> GridWorld:
    return GridWorld(_DYNA_MAZE, **values)


def blocking_maze(**values: Any) -> GridWorld:
    """After `switch_after` steps the short way closes and a longer one opens."""
    return _changing_barrier(("########.", ".########"), BlockingMazeSettings, values)


def shortcut_maze(**values: Any) -> GridWorld:
    """After `switch_after` steps a shorter way opens, and the long one stays."""
    return _changing_barrier((".########", ".#######."), ShortcutMazeSettings, values)


def _changing_barrier(
    barriers: tuple[str, str], schema: type[Settings], values: dict[str, Any]
) -> GridWorld:
    values = check_values(schema.model_validate, values)
    schedule = Schedule(values.pop("switch_after"), "steps", repeat=False)
    return GridWorld([Regime(_BARRIER_MAZE.format(row)) for row in barriers], schedule, **values)
