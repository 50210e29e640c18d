import numpy as np

from fastdyna.envs.maps import Regime, layout, tabulate

CLOSED = Regime("S#G\n...", {"G": 2})
OPEN = Regime(".SG\n...", {"G": 3})
END = 5


def test_tables_cover_the_cells_of_every_regime():
    tables = tabulate([CLOSED, OPEN])
    next_state = np.take_along_axis(tables.next_state[None], tables.outcome, axis=2)
    assert tables.start.tolist() == [0, 1]
    assert next_state[:, 0].tolist() == [[0, 0, 2, 0], [0, 1, 2, 0]]
    assert next_state[:, 4].tolist() == [[END, 4, 4, 3]] * 2
    assert tables.reward[4, tables.outcome[:, 4, 0]].tolist() == [2, 3]
    assert tables.preterminal.tolist() == [False, True, False, False, True]


def test_distances_go_round_walls():
    tables = tabulate([CLOSED, OPEN])
    assert tables.goal_distance.tolist() == [[4], [1]]
    assert tables.goal_reward.tolist() == [[2], [3]]


def test_no_path_leads_through_a_goal():
    assert Regime("SAB", {"A": 1, "B": 5}).distances() == {(0, 0): 0, (0, 1): 1}


def test_the_layout_opens_walls_that_any_regime_opens():
    assert layout([CLOSED, OPEN]) == ("S.G", "...")
