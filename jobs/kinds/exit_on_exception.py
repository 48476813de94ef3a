"""Lets a process end after an uncaught exception or `sys.exit(1)`. It is the job's `sitecustomize`.

On their way out JAX and mpi4py wait for the other processes, while those wait for this one in their next collective.
JAX gives up after five minutes, and mpi4py never does.
"""

import atexit
import faulthandler
import importlib.machinery
import importlib.util
import os
import sys
from pathlib import Path
from typing import Any, NoReturn

EXIT_HANDLERS_S = 10


def limit_exit_handlers() -> None:
    """This timer needs no thread of Python's, and exits with 1."""
    faulthandler.dump_traceback_later(EXIT_HANDLERS_S, exit=True, file=os.open(os.devnull, os.O_WRONLY))


def leave_without_the_others(status: object) -> None:
    if "jax" in sys.modules:
        atexit.register(limit_exit_handlers)  # the last to be registered runs first
    if "mpi4py.MPI" in sys.modules:
        importlib.import_module("mpi4py.run").set_abort_status(status if isinstance(status, int) else 1)


class FailingExit(SystemExit):
    """Python has no hook for an exit that nothing catches. But it then reads the code, with no frame of the program."""

    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        if name == "code" and value and sys._getframe().f_back is None:
            leave_without_the_others(value)
        return value


def watch_for_exceptions() -> None:
    print_exception, plain_exit = sys.excepthook, sys.exit

    def hook(*exception: Any) -> None:
        print_exception(*exception)
        leave_without_the_others(1)

    def exit_(status: Any = None, /) -> NoReturn:
        if status:
            raise FailingExit(status)
        plain_exit(status)

    sys.excepthook, sys.exit = hook, exit_


def run_the_images_own() -> None:
    """Python imports only the first `sitecustomize` on its path."""
    elsewhere = [folder for folder in sys.path if Path(folder) != Path(__file__).parent]
    found = importlib.machinery.PathFinder.find_spec("sitecustomize", elsewhere)
    if found and found.loader:
        found.loader.exec_module(importlib.util.module_from_spec(found))


if __name__ == "sitecustomize":
    run_the_images_own()
    watch_for_exceptions()
