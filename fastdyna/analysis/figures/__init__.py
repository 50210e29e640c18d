"""The figures of an experiment, drawn without pyplot or a display."""

import io
from collections.abc import Iterator
from typing import Any

import matplotlib.style
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from fastdyna.analysis.figures.aggregates import aggregates
from fastdyna.analysis.figures.curves import learning_curve, switches
from fastdyna.analysis.figures.experience import experience
from fastdyna.analysis.figures.scaling import scaling
from fastdyna.analysis.figures.style import PAPER
from fastdyna.analysis.results import Results
from fastdyna.analysis.summary import Summary


def render(results: Results, summary: Summary) -> list[tuple[str, bytes]]:
    """The name and contents of each figure's PNG and PDF file."""
    with matplotlib.style.context(["default", PAPER]):
        return [file for named in draw(results, summary) for file in _files(*named)]


def render_profile(profile: dict[str, Any]) -> list[tuple[str, bytes]]:
    """The same for a profile's scaling plot."""
    with matplotlib.style.context(["default", PAPER]):
        return list(_files("scaling", scaling(profile)))


def draw(results: Results, summary: Summary) -> Iterator[tuple[str, Figure]]:
    """Each figure that the results allow, with its name, in matplotlib's present style."""
    yield "aggregates", aggregates(summary)
    yield "learning_curve", learning_curve(results)
    yield from switches(results)
    if figure := experience(results):
        yield "experience", figure


def _files(name: str, figure: Figure) -> Iterator[tuple[str, bytes]]:
    FigureCanvasAgg(figure)
    # Lay out once; left to itself, matplotlib draws the figure twice for each format.
    if layout := figure.get_layout_engine():
        layout.execute(figure)
        figure.set_layout_engine(None)
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", pil_kwargs={"compress_level": 1})
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    yield f"{name}.png", png.getvalue()
    yield f"{name}.pdf", pdf.getvalue()
