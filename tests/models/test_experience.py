"""The states are those drawn in tests/envs/test_tmaze.py."""

from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import fastdyna
from fastdyna.backends.scan import Scan

UP, RIGHT, DOWN, LEFT = range(4)
ENV = fastdyna.TMaze(slip=1)
DRAWS = 30_000
# A state, the action chosen, and the direction taken.
HISTORY = [
    *[(3, RIGHT, RIGHT)] * 3,
    (3, RIGHT, LEFT),
    *[(0, UP, UP)] * 2,
    (0, UP, DOWN),
    (0, UP, LEFT),
    (7, DOWN, DOWN),
    (1, UP, UP),
]


def cell(state):
    return tuple(np.eye(9)[state, :8])


def mixed(weights):
    return tuple(sum(weight * np.array(cell(state)) for state, weight in weights.items()))


HALLWAY = {(3, RIGHT, 0, cell(4)): 3, (3, RIGHT, 0, cell(2)): 1}
MEAN_HALLWAY = {(3, RIGHT, 0, mixed({4: 0.75, 2: 0.25})): 4}
INTO_PRETERMINAL = {(1, UP, 0, cell(0)): 1}
FROM_PRETERMINAL = {(0, UP, 0, cell(1)): 1, (0, UP, 0, cell(0)): 1}
MEAN_FROM_PRETERMINAL = {(0, UP, 0, mixed({0: 0.5, 1: 0.5})): 2}
TERMINAL = {(0, UP, 1, cell(8)): 2, (7, DOWN, 0, cell(8)): 1}


def samples(kind, history):
    agent = fastdyna.make_agent(kind)

    def run(key):
        state = fastdyna.init(ENV, agent, jax.random.key(1))
        context = fastdyna.Context(ENV, agent, state.theta, state.world, state.steps, Scan())

        def observe(memory, row):
            transition = ENV.imagine(state.world, row[0], row[1], row[2:].astype(jnp.uint32))
            return agent.model.observe(memory, context, transition), None

        memory, _ = jax.lax.scan(observe, state.memory, np.int32(history).reshape(-1, 3))
        return fastdyna.sample_model(ENV, agent, state._replace(memory=memory), key, DRAWS)

    return [np.asarray(part) for part in jax.jit(run)(jax.random.key(0))]


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("all_experience", HALLWAY | INTO_PRETERMINAL | FROM_PRETERMINAL | TERMINAL),
        ("nopts_stable", HALLWAY | INTO_PRETERMINAL),
        ("notns_stable", HALLWAY | INTO_PRETERMINAL | FROM_PRETERMINAL),
        ("nopts_expectation", MEAN_HALLWAY | INTO_PRETERMINAL),
        ("notns_expectation", MEAN_HALLWAY | INTO_PRETERMINAL | MEAN_FROM_PRETERMINAL),
    ],
)
def test_a_model_replays_what_its_filter_kept_with_repeats_counted(kind, expected):
    s, a, r, next_s = samples(kind, HISTORY)
    drawn = Counter(zip(s.argmax(1), a.argmax(1), r, map(tuple, next_s), strict=True))
    shares = {key: count / DRAWS for key, count in drawn.items()}
    total = sum(expected.values())
    assert shares == pytest.approx({key: n / total for key, n in expected.items()}, abs=0.012)


@pytest.mark.parametrize(
    ("kind", "history"), [("all_experience", []), ("nopts_expectation", [(0, UP, UP)])]
)
def test_an_empty_model_plans_nothing(kind, history):
    assert not any(part.any() for part in samples(kind, history))
