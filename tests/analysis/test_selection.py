import io

import numpy as np
import pytest
from rich.console import Console

from fastdyna.analysis.figures.sensitivity import selection_figures
from fastdyna.analysis.selection import Trial, select
from fastdyna.analysis.summary import summarize
from fastdyna.analysis.sweep_tables import selection_tables


def selected(axes, trials, measure="msre", statistic="mean"):
    """`trials` holds each setting's values, its scores and, if it has any, its failures."""
    search = {"measure": measure, "statistic": statistic, "report_seed": 1}
    config = {"runs": 1, "episodes": 9, "eval_episodes": 9, "seed": 0, "sweep": search}
    tried = [
        Trial(dict(zip(axes, values, strict=True)), np.array(scores, float), sum(failed), 1, 1.0)
        for values, scores, *failed in trials
    ]
    config["agents"] = {"oracle": {"kind": "oracle"}}
    return select(config, {"oracle": axes}, {"oracle": tried})


@pytest.mark.parametrize(
    ("measure", "statistic", "best"),
    [("msre", "mean", 2), ("msre", "median", 1), ("mean_return", "mean", 3)],
)
def test_the_winner_follows_the_measure_and_a_failure_cannot_win(measure, statistic, best):
    trials = [([1], [0, 0, 9]), ([2], [2, 2, 2]), ([3], [4, 4, 4]), ([4], [-1, -1, -1], 1)]
    selection = selected({"alpha": [1, 2, 3, 4]}, trials, measure, statistic)
    assert selection["agents"]["oracle"]["best"] == {"alpha": best}


@pytest.mark.parametrize(
    ("axis", "winner", "end"),
    [
        ([0.2, 0.1, 0.4], 0.1, "low"),
        ([0.2, 0.1, 0.4], 0.2, None),
        ([0.2, 0.1, 0.4], 0.4, "high"),
        ([0, 0.1], 0, None),
        ([0.1], 0.1, None),
        (["a", "b"], "a", None),
        ({"low": 1e-4, "high": 1, "log": True}, 0.7, "high"),
        ({"low": 1e-4, "high": 1, "log": True}, 0.01, None),
        ({"low": 1e-4, "high": 1, "log": False}, 0.01, "low"),
    ],
)
def test_a_winner_is_on_an_edge_only_if_values_lie_beyond(axis, winner, end):
    edges = selected({"x": axis}, [([winner], [1])])["agents"]["oracle"]["edges"]
    assert edges.get("x") == end


GRID = selected(
    {"alpha": [2, 1], "beta": [10, 30, 20]},
    [([a, b], [abs(b - 20) + a]) for a in (2, 1) for b in (10, 30, 20)],
)


def test_figures_put_each_score_in_its_place():
    figures = dict(selection_figures(GRID))
    by_alpha, by_beta = (panel.lines[0].get_xydata() for panel in figures["sensitivity"].axes)
    assert by_alpha.tolist() == [[1, 1], [2, 2]]
    assert by_beta.tolist() == [[10, 11], [20, 1], [30, 11]]
    heat = figures["heat_maps"].axes[0]
    assert heat.images[0].get_array().tolist() == [[11, 1, 11], [12, 2, 12]]
    assert [label.get_text() for label in heat.get_xticklabels()] == ["10", "20", "30"]
    assert heat.lines[-1].get_xydata().tolist() == [[1, 0]]


def test_a_grid_prints_as_a_matrix(make_results):
    output, summary = io.StringIO(), summarize(make_results({"oracle": np.ones((1, 9))}), GRID)
    Console(file=output, width=80).print(selection_tables(GRID, summary))
    assert "1 11.00 *1.000 11.00 2 12.00 2.000 12.00" in " ".join(output.getvalue().split())
