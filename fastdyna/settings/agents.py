"""What can be set on each kind of agent."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from fastdyna.settings.base import (
    Capacity,
    Count,
    OpenSettings,
    Probability,
    Settings,
    Size,
    StepSize,
    Whole,
    unknown,
)
from fastdyna.settings.imports import check_findable, is_import_path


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


class DynaQPlusSettings(PlannerSettings):
    kappa: StepSize = 1e-3


class SweepingSettings(PlannerSettings):
    threshold: StepSize = 1e-4


class ModelSettings(PlannerSettings):
    """For a model that a user wrote."""

    alpha: StepSize = 0.1


class ImportedModelSettings(ModelSettings, OpenSettings):
    pass


Kinds = dict[str, tuple[type[LearnerSettings], dict[str, Any]]]

# Each kind of agent: what it takes, and its calibrated values (see docs/method.md).
_THESIS: Kinds = {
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

THESIS_AGENTS = tuple(_THESIS)

AGENTS: Kinds = _THESIS | {
    "dyna_q": (PlannerSettings, {"alpha": 0.1}),
    "dyna_q_plus": (DynaQPlusSettings, {"alpha": 1}),
    "prioritized_sweeping": (SweepingSettings, {"alpha": 0.5}),
}


def agent_settings(kind: str, values: dict[str, Any]) -> LearnerSettings:
    """The checked settings of one agent: `values` over the defaults of its kind."""
    if is_import_path(kind):
        check_findable(kind)
        return ImportedModelSettings.model_validate(values)
    if kind not in AGENTS:
        raise ValueError(unknown("agent", kind, AGENTS))
    schema, defaults = AGENTS[kind]
    return schema.model_validate(defaults | values)
