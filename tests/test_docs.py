import re
from pathlib import Path

import numpy as np
import pytest

from fastdyna.analysis.summary import summarize
from fastdyna.experiments import storage

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    """Each Python block, padded so that a traceback gives its line in the page."""
    text = page.read_text(encoding="utf-8")
    return [
        "\n" * text.count("\n", 0, block.start(1)) + block[1]
        for block in re.finditer(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    ]


@pytest.fixture
def readers_own(tmp_path, monkeypatch):
    """What the pages take the reader to have: a result folder and some scores."""
    stored = storage.load(ROOT / "tests/experiments/format_1")
    for by_label in stored.agents, stored.config["agents"]:
        by_label["synthdyna"] = by_label.pop("slow planner")
    (tmp_path / "results/mine").mkdir(parents=True)
    storage.save(stored, summarize(stored), tmp_path / "results/mine")
    monkeypatch.chdir(tmp_path)
    return {"scores": np.arange(5.0), "other_scores": np.ones(5), "curves": np.eye(5)}


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, readers_own):
    for example in examples(page):
        exec(compile(example, page, "exec"), readers_own)


def test_the_readme_has_an_example():
    assert "fastdyna.simulate" in examples(ROOT / "README.md")[0]
