"""Redo the tables and figures of a stored experiment."""

import argparse
from pathlib import Path

from fastdyna.cli import command, launch


@command
def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="fastdyna report", description=__doc__)
    parser.add_argument("folder", metavar="DIR", type=Path, help="the folder that `run` wrote")
    parser.add_argument("--no-plots", action="store_true", help="do not redraw the figures")
    parser.add_argument("--json", action="store_true", help="print the summary, not the tables")
    options = parser.parse_args(argv)

    from fastdyna.experiments.reporting import report  # late, so that --help is instant

    report(options.folder, plots=not options.no_plots, as_json=options.json)


if __name__ == "__main__":
    launch(main)
