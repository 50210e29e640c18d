"""What can be set on each agent and environment, with defaults and allowed ranges.

Nothing here imports JAX, so a command can refuse bad input at once.
"""

import difflib
from collections.abc import Iterable
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """The message for a name that does not exist, with the nearest one that does."""
    known = list(known)
    nearest = difflib.get_close_matches(name, known, n=1)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(known)}"
    return f"unknown {what} {name!r}; {hint}"


def _number(value: Any) -> Any:
    if isinstance(value, bool | str):
        raise ValueError(f"must be a number, not {value!r}")
    return value


Real = Annotated[float, BeforeValidator(_number)]
Whole = Annotated[int, BeforeValidator(_number)]
Probability = Annotated[Real, Field(ge=0, le=1)]
StepSize = Annotated[Real, Field(ge=0, le=1e30)]
Count = Annotated[Whole, Field(ge=1, le=10**9)]
Size = Annotated[Whole, Field(ge=1, le=10_000)]
Capacity = Annotated[Whole, Field(ge=1, le=10**7)]


class Settings(BaseModel):
    """A table of a config. Floats are traced, so changing one compiles nothing."""

    model_config = ConfigDict(allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(unknown("key", key, cls.model_fields))
        return values


class TMazeSettings(Settings):
    slip: Probability = 0.15
    switch_every: Count = 600
    hallway: Annotated[Whole, Field(ge=1, le=1000)] = 3
    discount: Probability = 0.9
    max_steps: Count = 10_000


class LearnerSettings(Settings):
    alpha: StepSize
    epsilon: Probability = 0.1


class PlannerSettings(LearnerSettings):
    beta: StepSize | None = None
    """Follows `alpha` unless set."""
    planning_steps: Annotated[Whole, Field(ge=0, le=10_000)] = 5


class GeneratorSettings(PlannerSettings):
    zeta: StepSize
    learning_rate: StepSize
    batch_size: Size
    noise_size: Size = 4
    hidden_size: Size = 16
    capacity: Capacity


class SynthDynaPrimeSettings(GeneratorSettings):
    gather_episodes: Annotated[Whole, Field(ge=1, le=10**7)] = 3600
    updates: Annotated[Whole, Field(ge=1, le=10**7)] = 2000
    validate_every: Count = 500


class SynthDynaSettings(GeneratorSettings):
    window: Size = 300
    update_every: Size = 100

    @model_validator(mode="after")
    def _holds_a_batch(self) -> Self:
        if self.capacity < self.batch_size:
            raise ValueError("capacity must be at least batch_size, or the model never learns")
        return self


ENVIRONMENTS: dict[str, type[Settings]] = {"tmaze": TMazeSettings}

# Each kind of agent: what it takes, and its calibrated values (see docs/method.md).
AGENTS: dict[str, tuple[type[LearnerSettings], dict[str, Any]]] = {
    "oracle": (PlannerSettings, {"alpha": 0.2}),
    "null_model": (LearnerSettings, {"alpha": 0.4}),
    "all_experience": (PlannerSettings, {"alpha": 0.05}),
    "nopts_stable": (PlannerSettings, {"alpha": 0.3}),
    "notns_stable": (PlannerSettings, {"alpha": 0.2}),
    "nopts_expectation": (PlannerSettings, {"alpha": 0.4}),
    "notns_expectation": (PlannerSettings, {"alpha": 0.2}),
    "synthdyna_prime": (
        SynthDynaPrimeSettings,
        {
            "alpha": 0.3,
            "beta": 5e-5,
            "zeta": 0.1,
            "learning_rate": 3e-3,
            "batch_size": 32,
            "capacity": 80_000,
        },
    ),
    "synthdyna": (
        SynthDynaSettings,
        {
            "alpha": 0.4,
            "beta": 3e-4,
            "zeta": 0.03,
            "learning_rate": 3e-4,
            "batch_size": 16,
            "capacity": 30_000,
        },
    ),
}

THESIS_AGENTS = tuple(AGENTS)


def agent_settings(kind: str, values: dict[str, Any]) -> LearnerSettings:
    """The checked settings of one agent: `values` over the defaults of its kind."""
    if kind not in AGENTS:
        raise ValueError(unknown("agent", kind, AGENTS))
    schema, defaults = AGENTS[kind]
    return schema.model_validate(defaults | values)
