"""Time the whole `run` command, figures included, with an empty and a warm compilation cache.

Options that are not listed here, such as --backend, are passed on to the command.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def time_command(options: list[str], cache: Path, out: Path) -> dict[str, float]:
    """The wall time and the peak of the host's resident memory."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "fastdyna.run", *options, f"--out={out}"],
        env=os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)},
        stdout=subprocess.DEVNULL,
    )
    # Unlike `wait`, this gives the resources of the one child.
    _, status, usage = os.wait4(process.pid, 0)
    seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(process.returncode)
    unit = 1 if sys.platform == "darwin" else 1024
    return {"seconds": seconds, "peak_bytes": usage.ru_maxrss * unit}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.command", description=__doc__)
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    options, passed_on = parser.parse_known_args(argv)
    with tempfile.TemporaryDirectory() as folder:
        figures = {
            start: time_command(passed_on, Path(folder, "cache"), Path(folder, start))
            for start in ("cold", "warm")
        }
    for start, figure in figures.items():
        print(f"{start}: {figure['seconds']:.1f} s, peak {figure['peak_bytes'] / 1e9:.2f} GB")
    if options.json:
        options.json.write_text(json.dumps(figures, indent=2) + "\n")


if __name__ == "__main__":
    main()
