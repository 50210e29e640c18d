"""Statistics, tables and figures of finished experiments. Nothing here imports JAX."""

from fastdyna.analysis.results import AgentResults, Results, Samples
from fastdyna.analysis.statistics import Interval, difference, interval

__all__ = ["AgentResults", "Interval", "Results", "Samples", "difference", "interval"]
