from dataclasses import replace

import numpy as np
import pytest

from fastdyna.analysis.summary import summarize


def test_scores_cover_the_last_episodes_and_keep_failed_runs(make_results):
    errors = np.array([[9, 0, 2], [9, 2, 2], [9, 4, 4], [9, 25, 25]], np.float32)
    results = make_results({"oracle": errors, "null_model": 2 * errors}, evaluated=2)
    results.agents["oracle"] = replace(
        results.agents["oracle"],
        steps=np.full(4, 2**30, np.int32),
        failed=np.array([False, False, False, True]),
    )
    summary = summarize(results)
    oracle, other = summary["agents"].values()
    assert oracle["per_run"] == [1, 2, 4, 25]
    values = {name: estimate["value"] for name, estimate in oracle["msre"].items()}
    assert values == {"mean": 8, "iqm": 3, "median": 3}
    assert oracle["msre"]["median"] == {"value": 3, "low": 1, "high": 25}
    assert (oracle["steps"], oracle["diverged"]) == (2**32, 1)
    assert (other["msre"]["mean"]["value"], other["diverged"]) == (16, 0)
    assert summary["published"] == summary["claims"] == []


def test_scores_are_averaged_in_double_precision(make_results):
    errors = np.array([[2**24, 1, 1, 1]], np.float32)
    (score,) = summarize(make_results({"oracle": errors}))["agents"]["oracle"]["per_run"]
    assert score == pytest.approx((2**24 + 3) / 4, abs=1e-6)
