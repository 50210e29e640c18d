"""Run an experiment. With no config: all nine agents of the thesis, at full size."""

import argparse
from pathlib import Path

from fastdyna.cli import command, launch
from fastdyna.experiments.config import load_config


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="fastdyna run", description=__doc__)
    add = parser.add_argument
    add("config", nargs="?", type=Path, metavar="CONFIG", help="a TOML file; every key is optional")
    add("--agents", type=_labels, action="extend", metavar="A,B", help="the agents to run")
    for key, meaning in (
        ("runs", "independent runs of each agent (default: 30)"),
        ("episodes", "episodes in each run (default: 30000)"),
        ("seed", "the seed that every run's key derives from (default: 0)"),
    ):
        as_override = f"{key}={{}}".format
        add(f"--{key}", type=as_override, action="append", dest="set", metavar="N", help=meaning)
    add(
        "--set",
        action="append",
        metavar="KEY=VALUE",
        help="any config key, as in env.slip=0.1 or agents.oracle.alpha=0.3; repeatable",
    )
    add(
        "--backend",
        choices=("auto", "scan", "fused"),
        default="auto",
        help="auto (the default) takes fused where it can, and plain vmap(scan) elsewhere",
    )
    add("--out", type=Path, metavar="DIR", help="where results go (default: new, under results/)")
    add("--no-plots", action="store_true", help="draw no figures")
    add("--json", action="store_true", help="print summary.json in place of the tables")
    return parser


def _labels(text: str) -> list[str]:
    return [label.strip() for label in text.strip(", ").split(",")]


@command
def main(argv: list[str] | None = None) -> None:
    options = _parser().parse_args(argv)
    config = load_config(options.config, overrides=options.set or (), labels=options.agents)

    # Slow imports wait until the input is known to be good.
    from fastdyna.experiments import folders
    from fastdyna.experiments.progress import Display
    from fastdyna.experiments.reporting import publish, report

    display, plots = Display(), not options.no_plots
    with folders.claim(options.out, config, options.backend) as claim:
        if claim.finished:
            display.note(f"{claim.folder} already holds this experiment, so nothing is run")
            report(claim.folder, plots=plots, as_json=options.json)
            return

        from fastdyna.experiments.jax_settings import configure_jax
        from fastdyna.experiments.runner import run_experiment

        configure_jax()
        results = run_experiment(
            config, backend=options.backend, display=display, checkpoints=claim.checkpoints
        )
        publish(results, claim.folder, plots=plots, as_json=options.json)
    display.note(f"results are in {claim.folder}")


if __name__ == "__main__":
    launch(main)
