"""A finished experiment as plain NumPy data: what is stored, summarised and drawn."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int


class Samples(NamedTuple):
    """Transitions as feature vectors. A terminal state is the zero vector."""

    state: Float[np.ndarray, "samples states"]
    action: Float[np.ndarray, "samples actions"]
    reward: Float[np.ndarray, " samples"]
    next_state: Float[np.ndarray, "samples states"]


@dataclass(frozen=True)
class AgentResults:
    """All runs of one agent. Episodes after a run's failure have return 0 and length 0."""

    returns: Float[np.ndarray, "runs episodes"]
    lengths: Int[np.ndarray, "runs episodes"]
    errors: Float[np.ndarray, "runs episodes"]
    """The squared difference between each episode's return and the optimal one."""
    steps: Int[np.ndarray, " runs"]
    failed: Bool[np.ndarray, " runs"]
    samples: Samples | None
    """What the first run's model plans with at the end; None if it plans nothing."""
    backend: str
    compile_seconds: float
    run_seconds: float


@dataclass(frozen=True)
class Results:
    config: dict[str, Any]
    """With every default filled in; each table of `agents` has its `kind`."""
    agents: dict[str, AgentResults]
    maze: list[str]
    """Rows of the map: `#` wall, `.` and `S` (start) states in reading order, others terminal."""
    provenance: dict[str, Any]
    """`versions` of the packages and the `device`."""
