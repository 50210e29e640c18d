"""How much better one agent is than another, and how often."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastdyna.analysis.results import Results
from fastdyna.analysis.scores import checked_measure, run_scores
from fastdyna.analysis.statistics import difference, probability_of_improvement
from fastdyna.errors import InputError
from fastdyna.measures import MEASURES
from fastdyna.settings import unknown


def compare(
    results: Results, first: str, second: str, measure: str | None = None
) -> dict[str, Any]:
    """`first` minus `second` in the mean, and the chance that a run of `first` is better."""
    return _compare(results, [(first, second)], measure)[0]


def _compare(
    results: Results, pairs: Sequence[tuple[str, str]], measure: str | None
) -> list[dict[str, Any]]:
    """All pairs share the resamples."""
    measure = checked_measure(results.config, measure)
    scores = run_scores(results, measure)
    ours, theirs = (
        np.array([scores[label] for label in side]) for side in zip(*pairs, strict=True)
    )
    sign = -1 if MEASURES[measure].lower_is_better else 1
    gaps = difference(ours, theirs, axis=1).by_point()
    chances = probability_of_improvement(sign * ours, sign * theirs, axis=1).by_point()
    return [
        {
            "first": first,
            "second": second,
            "measure": measure,
            "difference": gap,
            "probability_of_improvement": chance,
        }
        for (first, second), gap, chance in zip(pairs, gaps, chances, strict=True)
    ]


class Comparing(NamedTuple):
    """Which agents to compare. With no `pairs`, that of the best mean with each of the others."""

    pairs: Sequence[tuple[str, str]] = ()
    measure: str | None = None

    def of(self, results: Results) -> list[dict[str, Any]]:
        pairs = self.pairs_of(results)
        return _compare(results, pairs, self.measure) if pairs else []

    def pairs_of(self, results: Results) -> Sequence[tuple[str, str]]:
        measure = checked_measure(results.config, self.measure)
        scores = run_scores(results, measure)
        for label in itertools.chain(*self.pairs):
            if label not in scores:
                raise InputError(f"--compare: {unknown('agent', label, scores)}")
        pick = min if MEASURES[measure].lower_is_better else max
        best = pick(scores, key=lambda label: scores[label].mean())
        return self.pairs or [(best, label) for label in scores if label != best]
