"""What can be set on any agent."""

from typing import Annotated, Any

from pydantic import Field, StrictBool

from fastdyna.settings.base import Probability, Settings, StepSize, Whole


class LearnerSettings(Settings):
    alpha: StepSize
    epsilon: Probability = 0.1
    double_q: StrictBool = False


class PlannerSettings(LearnerSettings):
    beta: StepSize | None = None
    """Follows `alpha` unless set."""
    planning_steps: Annotated[Whole, Field(ge=0, le=10_000)] = 5


Kinds = dict[str, tuple[type[LearnerSettings], dict[str, Any]]]
"""For each kind of agent, what it takes, and its calibrated values."""
