"""What the command does with a finished profile: store, print and draw it."""

from pathlib import Path

from fastdyna.analysis.tables import show
from fastdyna.errors import InputError
from fastdyna.experiments import files
from fastdyna.profiling.runner import Profile
from fastdyna.profiling.tables import profile_tables

FILE = "profile.json"


def ensure_unused(folder: Path) -> None:
    if (folder / FILE).exists():
        raise InputError(f"{folder} already holds a profile; choose another --out")


def publish(profile: Profile, folder: Path, *, plots: bool, as_json: bool) -> None:
    files.write_json(folder / FILE, profile)
    if as_json:
        print(files.as_json(profile), flush=True)
    else:
        show(profile_tables(profile))
    if plots:
        from fastdyna.analysis.figures import render_profile  # matplotlib is slow to import

        files.write_all(folder, render_profile(profile))
