"""What can be set on the agents that plan with a generator."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from fastdyna.settings.base import Capacity, Count, Size, StepSize, Whole
from fastdyna.settings.learners import Kinds, PlannerSettings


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


THESIS_GENERATORS: Kinds = {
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

OTHER_GENERATORS: Kinds = {}
