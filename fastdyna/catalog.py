"""Agents and environments by name."""

import functools
from collections.abc import Callable
from typing import Any

from fastdyna import settings
from fastdyna.dyna import Dyna
from fastdyna.envs.base import Environment
from fastdyna.envs.tmaze import TMaze
from fastdyna.models.base import Model
from fastdyna.models.experience import (
    Experience,
    expected_next_state,
    no_preterminal_state,
    no_terminal_next_state,
)
from fastdyna.models.null import NullModel
from fastdyna.models.oracle import Oracle
from fastdyna.models.synthdyna import SynthDyna
from fastdyna.models.synthdyna_prime import SynthDynaPrime
from fastdyna.traced import check_values

_MODELS: dict[str, Callable[..., Model]] = {
    "oracle": Oracle,
    "null_model": NullModel,
    "all_experience": Experience,
    "nopts_stable": lambda: Experience(no_preterminal_state),
    "notns_stable": lambda: Experience(no_terminal_next_state),
    "nopts_expectation": lambda: Experience(no_preterminal_state, expected_next_state),
    "notns_expectation": lambda: Experience(no_terminal_next_state, expected_next_state),
    "synthdyna_prime": SynthDynaPrime,
    "synthdyna": SynthDyna,
}
_ENVIRONMENTS: dict[str, Callable[..., Environment]] = {"tmaze": TMaze}


def make_agent(kind: str, **values: Any) -> Dyna:
    """A built-in agent, with `values` in place of its defaults. Real values may be traced."""
    values = check_values(functools.partial(settings.agent_settings, kind), values)
    alpha, epsilon, beta = values.pop("alpha"), values.pop("epsilon"), values.pop("beta", None)
    planning_steps = values.pop("planning_steps", 0)
    model = _MODELS[kind](**values)
    return Dyna(model, alpha, alpha if beta is None else beta, epsilon, planning_steps)


def make_env(name: str, **values: Any) -> Environment:
    """A built-in environment, with `values` in place of its defaults."""
    if name not in _ENVIRONMENTS:
        raise ValueError(settings.unknown("environment", name, _ENVIRONMENTS))
    return _ENVIRONMENTS[name](**values)
