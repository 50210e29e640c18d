import io
import json
import shutil
from contextlib import redirect_stderr, redirect_stdout

import pandas as pd
import pytest

from fastdyna import report, run, sweep
from fastdyna.experiments import reporting, sweeping

# An agent that never updates, or that always acts at random, cannot win.
CONFIG = """
runs = 4
episodes = 150
eval_episodes = 50
[agents.null_model]
alpha = [0, 0.4]
epsilon = [0.1, 1]
[agents."=fixed"]
kind = "null_model"
"""


def call(command, *arguments):
    """What a command prints as JSON, and its messages."""
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as messages:
        status = command.main([*map(str, arguments), "--json", "--no-plots"])
    assert status == 0, messages.getvalue()
    return json.loads(out.getvalue()), messages.getvalue()


def scores(summary):
    return {label: agent["per_run"] for label, agent in summary["agents"].items()}


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    path = tmp_path_factory.mktemp("sweep") / "config.toml"
    path.write_text(CONFIG)
    return path


@pytest.fixture(scope="module")
def swept(config):
    return config.parent / "out", *call(sweep, config, "--out", config.parent / "out")


def test_the_winner_is_named_and_its_edges_are_warned_of(swept):
    folder, summary, messages = swept
    assert summary == json.loads((folder / "summary.json").read_text())
    best = {label: agent["best"] for label, agent in summary["agents"].items()}
    assert best == {"null_model": {"alpha": 0.4, "epsilon": 0.1}, "=fixed": {}}
    assert "best alpha of null_model, 0.4, is at the high end" in messages
    table = pd.read_csv(folder / "sweep.csv")
    assert len(table) == 4 and table.msre.idxmin() == table.best.idxmax()


def test_run_repeats_both_the_choice_and_the_fresh_runs_which_differ(swept, tmp_path):
    folder, summary, _ = swept
    fresh, _ = call(run, folder / "best.toml", "--out", tmp_path / "fresh")
    chosen, _ = call(run, folder / "best.toml", "--seed=0", "--out", tmp_path / "chosen")
    trials = json.loads((folder / "sweep.json").read_text())["agents"]["null_model"]["trials"]
    assert scores(fresh) == scores(summary)
    assert trials[2]["per_run"] == pytest.approx(scores(chosen)["null_model"], rel=1e-6)
    assert not set(scores(chosen)["null_model"]) & set(scores(fresh)["null_model"])


def test_a_finished_sweep_is_shown_again_and_another_is_refused(swept, config, monkeypatch):
    folder, summary, _ = swept
    monkeypatch.setattr(sweeping, "run_sweep", None)
    assert call(sweep, config, "--out", folder)[0] == call(report, folder)[0] == summary
    assert sweep.main([str(config), "--set=agents.null_model.alpha=[0]", f"--out={folder}"]) == 2


def test_report_redraws_a_sweep_and_names_a_damaged_file(swept, tmp_path, capsys):
    shutil.copytree(swept[0], tmp_path, dirs_exist_ok=True)
    assert report.main([str(tmp_path)]) == 0
    assert "alpha=0.4, epsilon=0.1" in capsys.readouterr().out
    assert {"sensitivity", "heat_maps"} <= {path.stem for path in tmp_path.glob("*.png")}
    path = tmp_path / "sweep.json"
    path.write_text(path.read_text().replace('"score"', '"lost"'))
    assert report.main([str(tmp_path)]) == 2
    assert f"{path} is damaged" in capsys.readouterr().err


def test_each_setting_of_the_environment_is_its_own_sweep_even_after_a_stop(
    swept, config, tmp_path, monkeypatch
):
    arguments, store = (
        [str(config), "--set=env.slip=[0,0.15]", f"--out={tmp_path}"],
        reporting.store,
    )

    def stop_at_the_second(results, folder, selection):
        if folder.name == "slip=0.15":
            raise KeyboardInterrupt
        store(results, folder, selection)

    with monkeypatch.context() as patch:
        patch.setattr(reporting, "store", stop_at_the_second)
        assert sweep.main(arguments) == 130
    first = (tmp_path / "slip=0/summary.json").read_bytes()
    summary, _ = call(sweep, *arguments)
    assert (tmp_path / "slip=0/summary.json").read_bytes() == first
    assert summary == json.loads((tmp_path / "summary.json").read_text())
    by_name, alone = scores(summary), scores(swept[1])["null_model"]
    assert by_name["slip=0.15/null_model"] == alone != by_name["slip=0/null_model"]


@pytest.mark.parametrize(
    ("budget", "measure"), [("--steps=400", "cumulative_reward"), ("--episodes=150", "mean_return")]
)
def test_on_a_map_the_highest_reward_wins(config, tmp_path, budget, measure):
    summary, _ = call(sweep, config, budget, "--set=env.map=S....G", "--out", tmp_path)
    assert summary["agents"]["null_model"]["best"] == {"alpha": 0.4, "epsilon": 0.1}
    assert measure in pd.read_csv(tmp_path / "sweep.csv")
    runs = pd.read_csv(tmp_path / "runs.csv")
    assert runs[measure][:4].tolist() == pytest.approx(
        summary["agents"]["null_model"][measure]["per_run"]
    )
