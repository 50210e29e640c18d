"""An experiment reduced to plain JSON data: the contents of `summary.json`."""

from typing import Any

import numpy as np
from jaxtyping import Float

from fastdyna.analysis.claims import judge_claims, published_figures, thesis_labels
from fastdyna.analysis.results import Results
from fastdyna.analysis.statistics import STATISTICS, Interval, interval

FORMAT_VERSION = 1

Summary = dict[str, Any]


def run_scores(results: Results) -> dict[str, Float[np.ndarray, " runs"]]:
    """Each run's mean squared return error (MSRE) over the evaluated episodes, by label."""
    evaluated = results.config["eval_episodes"]
    return {
        label: agent.errors[:, -evaluated:].mean(axis=1, dtype=np.float64)
        for label, agent in results.agents.items()
    }


def summarize(results: Results) -> Summary:
    """Scores, intervals and timings of every agent, and how they compare with the thesis."""
    scores = run_scores(results)
    estimates = {
        statistic: np.transpose(interval(list(scores.values()), statistic, axis=1)).tolist()
        for statistic in STATISTICS
    }
    agents = {
        label: {
            "msre": {name: Interval(*rows[i])._asdict() for name, rows in estimates.items()},
            "per_run": scores[label].tolist(),
            "steps": int(agent.steps.sum(dtype=np.int64)),
            "diverged": int(agent.failed.sum()),
            "backend": agent.backend,
            "compile_seconds": float(agent.compile_seconds),
            "run_seconds": float(agent.run_seconds),
        }
        for i, (label, agent) in enumerate(results.agents.items())
    }
    labels = thesis_labels(results.config)
    return {
        "format_version": FORMAT_VERSION,
        "config": results.config,
        "agents": agents,
        "published": published_figures(labels),
        "claims": judge_claims(labels, scores),
        "maze": results.maze,
        "versions": results.provenance["versions"],
        "device": results.provenance["device"],
    }
