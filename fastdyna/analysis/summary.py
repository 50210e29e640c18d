"""An experiment reduced to plain JSON data: the contents of `summary.json`."""

from typing import Any

import numpy as np

from fastdyna.analysis.claims import judge_claims, published_figures, thesis_labels
from fastdyna.analysis.results import Results
from fastdyna.analysis.scores import run_scores
from fastdyna.analysis.selection import Selection
from fastdyna.analysis.statistics import STATISTICS, intervals
from fastdyna.measures import measures_of

FORMAT_VERSION = 1

Summary = dict[str, Any]


def summarize(results: Results, selection: Selection | None = None) -> Summary:
    """Scores, intervals and timings of every agent, and how they compare with the thesis.

    For the fresh runs of a sweep, `selection` says how the agents were chosen.
    """
    measures = measures_of(results.config)
    scores = {name: run_scores(results, name) for name in measures}
    estimates = {name: _estimates(scores[name]) for name in measures}
    agents = {
        label: {
            "msre": estimates["msre"][label],
            "per_run": scores["msre"][label].tolist(),
            **{
                name: estimates[name][label] | {"per_run": scores[name][label].tolist()}
                for name in measures
                if name != "msre"
            },
            "steps": int(agent.steps.sum(dtype=np.int64)),
            "diverged": int(agent.failed.sum()),
            "backend": agent.backend,
            "compile_seconds": float(agent.compile_seconds),
            "run_seconds": float(agent.run_seconds),
        }
        for label, agent in results.agents.items()
    }
    if selection:
        for label, agent in agents.items():
            chosen = selection["agents"].get(label, {"best": {}, "edges": {}})
            agent |= {"best": chosen["best"], "edges": chosen["edges"]}
    labels = thesis_labels(results.config)
    return {
        "format_version": FORMAT_VERSION,
        "config": results.config,
        "agents": agents,
        "published": published_figures(labels),
        "claims": judge_claims(labels, scores["msre"]),
        "maze": results.maze,
        "versions": results.provenance["versions"],
        "device": results.provenance["device"],
    }


def _estimates(scores: dict[str, np.ndarray]) -> dict[str, dict[str, Any]]:
    """By label, the interval of each statistic. All agents share the resamples."""
    every = intervals(list(scores.values()), STATISTICS, axis=1)
    rows = {statistic: estimate.by_point() for statistic, estimate in every.items()}
    return {label: {name: rows[name][i] for name in rows} for i, label in enumerate(scores)}
