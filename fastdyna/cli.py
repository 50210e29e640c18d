"""What every command shares: how it ends."""

import sys
import traceback
from collections.abc import Callable
from functools import wraps
from typing import Protocol

from fastdyna.errors import InputError

DONE, FAILED, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130


class Command(Protocol):
    def __call__(self, argv: list[str] | None = None) -> int: ...


def command(main: Callable[[list[str] | None], None]) -> Command:
    """Make `main` return an exit status. Only a fault of the program shows a traceback."""

    @wraps(main)
    def exit_status(argv: list[str] | None = None) -> int:
        try:
            main(argv)
        except SystemExit as stop:  # argparse, after --help or a bad option
            return BAD_INPUT if stop.code else DONE
        except KeyboardInterrupt:
            print("interrupted", file=sys.stderr)
            return INTERRUPTED
        except (InputError, OSError) as error:
            print(f"error: {error}", file=sys.stderr)
            return BAD_INPUT if isinstance(error, InputError) else FAILED
        except Exception:
            traceback.print_exc()
            return FAILED
        return DONE

    return exit_status
