"""What can be set on the agents that plan before each action."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from fastdyna.settings.base import Probability, Size, StepSize, Whole
from fastdyna.settings.dynamics import WithDynamicsSettings
from fastdyna.settings.learners import Kinds


class ValueIterationSettings(WithDynamicsSettings):
    sweeps: Size = 8
    tolerance: StepSize = 0.01


class TreeSearchSettings(WithDynamicsSettings):
    simulations: Size = 24
    exploration: StepSize = 0.3
    depth: Size = 8
    rollout_steps: Annotated[Whole, Field(ge=0, le=10_000)] = 1
    nodes: Annotated[Whole, Field(ge=1, le=10**6)] = 128


class ShootingSettings(WithDynamicsSettings):
    horizon: Size = 2
    candidates: Size = 64
    particles: Size = 8


class CrossEntropySettings(ShootingSettings):
    candidates: Size = 32
    particles: Size = 6
    elites: Size = 4
    iterations: Size = 2
    smoothing: Probability = 0.5

    @model_validator(mode="after")
    def _elites_are_candidates(self) -> Self:
        if self.elites > self.candidates:
            raise ValueError(f"elites must be at most candidates, {self.candidates}")
        return self


_LEARNER = {"alpha": 0.3, "planning_steps": 0, "forgetting": 0.3}

PLANNERS: Kinds = {
    "value_iteration": (ValueIterationSettings, _LEARNER),
    "mcts": (TreeSearchSettings, _LEARNER),
    "random_shooting": (ShootingSettings, _LEARNER),
    "cem": (CrossEntropySettings, _LEARNER),
}
