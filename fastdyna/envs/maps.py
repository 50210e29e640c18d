"""Mazes drawn as text, and the tables that follow from them. Nothing here imports JAX."""

import textwrap
from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

Cell = tuple[int, int]
WALL, FLOOR, START = "#", ".", "S"
MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))  # up, right, down, left


class Regime:
    """One arrangement of a maze.

    In `drawing`, `#` is a wall, `.` is floor and `S` is the start. Any other mark is a goal,
    which ends the episode and pays its entry in `rewards`.
    """

    def __init__(self, drawing: str, rewards: Mapping[str, float]) -> None:
        self.rows = tuple(
            row.rstrip() for row in textwrap.dedent(drawing).strip("\r\n").rstrip().splitlines()
        )
        self.marks = {(r, c): m for r, row in enumerate(self.rows) for c, m in enumerate(row)}
        self.floor = {cell for cell, mark in self.marks.items() if mark in (FLOOR, START)}
        self.goals = {
            cell: float(rewards[mark]) for cell, mark in self.marks.items() if mark in rewards
        }
        self.start = next(cell for cell, mark in self.marks.items() if mark == START)

    def move(self, cell: Cell, direction: int) -> Cell:
        target = cell[0] + MOVES[direction][0], cell[1] + MOVES[direction][1]
        return cell if self.marks.get(target, WALL) == WALL else target

    def distances(self) -> dict[Cell, int]:
        """The fewest steps from the start to each cell that can be reached."""
        steps, frontier = {self.start: 0}, deque([self.start])
        while frontier:
            cell = frontier.popleft()
            for target in (self.move(cell, direction) for direction in range(len(MOVES))):
                if target not in steps:
                    steps[target] = steps[cell] + 1
                    if target in self.floor:
                        frontier.append(target)
        return steps


class Tables(NamedTuple):
    """A maze as arrays. States are the floor cells in reading order; one past them is terminal."""

    start: Int[np.ndarray, " regimes"]
    outcome: Int[np.ndarray, "regimes states directions"]
    next_state: Int[np.ndarray, "states outcomes"]
    reward: Float[np.ndarray, "states outcomes"]
    preterminal: Bool[np.ndarray, " states"]
    goal_distance: Int[np.ndarray, "regimes goals"]
    goal_reward: Float[np.ndarray, "regimes goals"]


def tabulate(regimes: Sequence[Regime]) -> Tables:
    cells = sorted(set().union(*(regime.floor for regime in regimes)))
    index = {cell: state for state, cell in enumerate(cells)}
    terminal = len(cells)

    # Each state's distinct (next state, reward) pairs, numbered as they turn up.
    outcomes: list[dict[tuple[int, float], int]] = [{} for _ in cells]
    outcome = np.zeros((len(regimes), len(cells), len(MOVES)), np.int32)
    for r, state, direction in np.ndindex(outcome.shape):
        target, goals = regimes[r].move(cells[state], direction), regimes[r].goals
        result = (terminal, goals[target]) if target in goals else (index[target], 0.0)
        outcome[r, state, direction] = outcomes[state].setdefault(result, len(outcomes[state]))

    width = max(4, 1 << (max(map(len, outcomes)) - 1).bit_length())
    results = _padded([list(known) for known in outcomes], width)
    distances = [regime.distances() for regime in regimes]
    goals_of = [
        [(steps[cell], reward) for cell, reward in regime.goals.items() if cell in steps]
        for regime, steps in zip(regimes, distances, strict=True)
    ]
    reachable = _padded(goals_of, max(map(len, goals_of)))
    return Tables(
        start=np.array([index[regime.start] for regime in regimes], np.int32),
        outcome=outcome,
        next_state=results[..., 0].astype(np.int32),
        reward=results[..., 1].astype(np.float32),
        preterminal=(results[..., 0] == terminal).any(axis=1),
        goal_distance=reachable[..., 0].astype(np.int32),
        goal_reward=reachable[..., 1].astype(np.float32),
    )


def _padded(rows: list[list[tuple[int, float]]], width: int) -> np.ndarray:
    return np.array([row + row[-1:] * (width - len(row)) for row in rows])


def layout(regimes: Sequence[Regime]) -> tuple[str, ...]:
    """The first regime's rows, with every cell that is a state in any regime drawn as floor."""
    first = regimes[0]
    opened = set().union(*(regime.floor for regime in regimes)) - first.floor
    return tuple(
        "".join(FLOOR if (r, c) in opened else mark for c, mark in enumerate(row))
        for r, row in enumerate(first.rows)
    )
