"""What a command does with finished results: store, draw and print them."""

from pathlib import Path

from rich.console import Console

from fastdyna.analysis.results import Results
from fastdyna.analysis.summary import Summary, summarize
from fastdyna.analysis.tables import tables
from fastdyna.experiments import storage


def publish(results: Results, folder: Path, *, plots: bool, as_json: bool) -> None:
    """Store the results, then print and draw them, so a fault in a figure loses no data."""
    summary = summarize(results)
    storage.save(results, summary, folder)
    _present(results, summary, folder, plots=plots, as_json=as_json)


def report(folder: Path, *, plots: bool, as_json: bool) -> None:
    """Print and draw stored results again. Only the figures are rewritten."""
    results = storage.load(folder)
    _present(results, summarize(results), folder, plots=plots, as_json=as_json)


def _present(
    results: Results, summary: Summary, folder: Path, *, plots: bool, as_json: bool
) -> None:
    if as_json:
        print(storage.as_json(summary), flush=True)
    else:
        _print_tables(summary)
    if plots:
        from fastdyna.analysis.figures import render  # matplotlib is slow to import

        for name, content in render(results, summary):
            with storage.atomic_write(folder / name) as file:
                file.write(content)


def _print_tables(summary: Summary) -> None:
    # A narrower terminal wraps the lines, which is better than cutting numbers.
    console = Console(width=max(80, Console().width))
    with console.capture() as capture:
        console.print(tables(summary))
    # A label may have letters that the output's encoding lacks.
    text = capture.get().encode(console.encoding, "replace").decode(console.encoding)
    print(text, end="", flush=True)
