"""Mean, interquartile mean and median over runs, with 95% percentile bootstrap intervals.

Each of the three is a weighted sum of the sorted scores, and so is its value on any resample.
One matrix of weights, with a row per resample, therefore serves every point of a curve.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

STATISTICS = {"mean": "Mean", "iqm": "IQM", "median": "Median"}
RESAMPLES = 100_000

# These bound memory whatever the numbers of runs and points. Only the first affects the draws.
_WEIGHTS_PER_CHUNK = 2**22
_POINTS_PER_PASS = 2048
_POINTS_PER_PRODUCT = 64


class Interval(NamedTuple):
    """An estimate and its 95% interval: numbers, or arrays with an entry for each point."""

    value: Any
    low: Any
    high: Any


def interval(
    scores: ArrayLike,
    statistic: str = "mean",
    *,
    axis: int | None = None,
    resamples: int = RESAMPLES,
    seed: int = 0,
) -> Interval:
    """The "mean", "iqm" or "median" of one score per run, with its interval.

    For scores with several axes, `axis` names that of the runs and the intervals are pointwise.
    """
    return _bootstrap([_sorted_runs(scores, axis)], statistic, resamples, seed)


def difference(
    first: ArrayLike,
    second: ArrayLike,
    statistic: str = "mean",
    *,
    axis: int | None = None,
    resamples: int = RESAMPLES,
    seed: int = 0,
) -> Interval:
    """The statistic of `first` minus that of `second`, each resampled independently."""
    # All three statistics are symmetric, so subtracting one is adding that of the negated scores.
    groups = [_sorted_runs(first, axis), -_sorted_runs(second, axis)]
    if groups[0].shape[:-1] != groups[1].shape[:-1]:
        shapes = f"{np.shape(first)} and {np.shape(second)}"
        raise ValueError(f"scores of shapes {shapes} may differ only in their number of runs")
    return _bootstrap(groups, statistic, resamples, seed)


def probability_of_improvement(
    first: ArrayLike, second: ArrayLike, *, resamples: int = RESAMPLES, seed: int = 0
) -> Interval:
    """The chance that a run of `first` scores higher than a run of `second`. A tie counts half.

    Where lower is better, as for an error, swap the two.
    """
    ours, theirs = _sorted_runs(first, None), _sorted_runs(second, None)
    below, up_to = np.searchsorted(theirs, ours, "left"), np.searchsorted(theirs, ours, "right")

    def chance(weights: Float[np.ndarray, "rows all_runs"]) -> Float[np.ndarray, " rows"]:
        beaten = np.pad(weights[:, len(ours) :].cumsum(axis=1), ((0, 0), (1, 0)))
        return (weights[:, : len(ours)] * (beaten[:, below] + beaten[:, up_to])).sum(axis=1) / 2

    chunks = _weight_chunks("mean", [len(ours), len(theirs)], resamples, seed)
    tail = _tail(resamples)
    # Rounding drops the error of summed weights, so that certainty is exactly 0 or 1.
    resampled = np.sort(np.concatenate([chance(chunk) for chunk in chunks])).round(12)
    value = (below + up_to).mean() / (2 * len(theirs))
    return Interval(value, resampled[tail - 1], resampled[-tail])


def _tail(resamples: int) -> int:
    """How many resamples lie at or beyond each end of a 95% interval."""
    if resamples < 1:
        raise ValueError(f"resamples must be at least 1, not {resamples}")
    return math.ceil(resamples / 40)


def _sorted_runs(scores: ArrayLike, axis: int | None) -> Float[np.ndarray, "*points runs"]:
    scores = np.asarray(scores)
    if scores.ndim == 0 or (axis is None and scores.ndim > 1):
        raise ValueError(
            f"expected one score per run, not shape {scores.shape}; "
            "for curves, name the axis of the runs with axis="
        )
    if scores.size == 0:
        raise ValueError(f"there are no scores in an array of shape {scores.shape}")
    if scores.dtype != np.float32:
        scores = scores.astype(np.float64)
    if not np.isfinite(scores).all():
        raise ValueError("scores must be finite; give a failed run a score rather than NaN")
    return np.sort(np.moveaxis(scores, axis or 0, -1))


def _rank_weights(statistic: str, runs: int) -> Float[np.ndarray, " runs"]:
    """What each sorted score counts for. The three differ in how many they trim from each end."""
    trimmed = {"mean": 0, "iqm": runs // 4, "median": (runs - 1) // 2}
    if statistic not in trimmed:
        raise ValueError(f"unknown statistic {statistic!r}; choose from {', '.join(STATISTICS)}")
    kept = runs - 2 * trimmed[statistic]
    return np.pad(np.full(kept, 1 / kept), trimmed[statistic])


def _resample_weights(
    rng: np.random.Generator, statistic: str, runs: int, resamples: int
) -> Float[np.ndarray, "resamples runs"]:
    """What each sorted score counts for in the statistic of each resample."""
    drawn = rng.integers(runs, size=(resamples, runs), dtype=np.int32)
    drawn.sort()
    by_rank = _rank_weights(statistic, runs)
    kept = np.flatnonzero(by_rank)
    cells = drawn[:, kept[0] : kept[-1] + 1] + runs * np.arange(resamples)[:, None]
    counts = np.bincount(cells.ravel(), minlength=drawn.size)
    return counts.reshape(drawn.shape) / len(kept)


def _weight_chunks(
    statistic: str, sizes: Sequence[int], resamples: int, seed: int
) -> Iterator[Float[np.ndarray, "chunk all_runs"]]:
    rng = np.random.default_rng(seed)
    chunk = max(1, _WEIGHTS_PER_CHUNK // sum(sizes))
    for done in range(0, resamples, chunk):
        rows = min(chunk, resamples - done)
        yield np.hstack([_resample_weights(rng, statistic, runs, rows) for runs in sizes])


def _extremes(values: Float[np.ndarray, "points values"], count: int) -> np.ndarray:
    """The `count` least and then the `count` greatest of each row, which is reordered."""
    if values.shape[1] <= 2 * count:
        return np.sort(values)
    # NumPy vectorises a partition only when it has a single pivot.
    values.partition(count)
    values[:, count:].partition(values.shape[1] - 2 * count)
    return np.hstack([values[:, :count], values[:, -count:]])


def _percentiles(
    scores: Float[np.ndarray, "points all_runs"], chunks: Iterator[np.ndarray], tail: int
) -> Float[np.ndarray, "2 points"]:
    """The `tail`-th least and greatest resampled statistic. Only the tails are ever kept."""
    blocks = np.array_split(scores, math.ceil(len(scores) / _POINTS_PER_PRODUCT))
    tails = [block[:, :0] for block in blocks]
    for chunk in chunks:
        weights = chunk.T.astype(scores.dtype, copy=False)
        for i, block in enumerate(blocks):
            tails[i] = _extremes(np.hstack([tails[i], _extremes(block @ weights, tail)]), tail)
    ordered = np.vstack(tails)
    return np.stack([ordered[:, :tail].max(axis=1), ordered[:, -tail:].min(axis=1)])


def _bootstrap(groups: list[np.ndarray], statistic: str, resamples: int, seed: int) -> Interval:
    """The interval of a sum of statistics, one for each group of ordered scores."""
    sizes = [group.shape[-1] for group in groups]
    scores = np.concatenate(groups, axis=-1).reshape(-1, sum(sizes))
    value = scores @ np.concatenate([_rank_weights(statistic, runs) for runs in sizes])
    tail = _tail(resamples)
    ends = [
        _percentiles(part, _weight_chunks(statistic, sizes, resamples, seed), tail)
        for part in np.array_split(scores, math.ceil(len(scores) / _POINTS_PER_PASS))
    ]
    estimates = np.vstack([value, np.hstack(ends)]).reshape(3, *groups[0].shape[:-1])
    # Rounding must not give equal scores an interval of some width, or one that misses them.
    least = sum(group.min(axis=-1) for group in groups)
    greatest = sum(group.max(axis=-1) for group in groups)
    return Interval(*np.clip(estimates, least, greatest))
