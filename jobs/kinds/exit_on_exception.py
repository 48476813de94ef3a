"""Lets a process end after an uncaught exception or a failing exit. It is the job's `sitecustomize`.

On their way out JAX and mpi4py wait for the other processes, while those wait for this one in their next collective.
JAX gives up after five minutes, and mpi4py never does.
"""

import atexit
import faulthandler
import gc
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


def watch_for_exits() -> None:
    """Python has no hook for an exit that nothing catches. But it then reads the code, with no frame of the program."""
    [attributes] = gc.get_referents(vars(SystemExit))  # the only way to change a built-in class
    plain = attributes["code"]

    def code(error: SystemExit) -> object:
        status = plain.__get__(error)
        if status and sys._getframe().f_back is None:
            leave_without_the_others(status)
        return status

    def exit_(*status: Any) -> NoReturn:
        raise SystemExit(*status)  # before Python 3.12, its own `sys.exit` makes no instance

    attributes["code"], sys.exit = property(code, plain.__set__), exit_


def watch_for_exceptions() -> None:
    print_exception = sys.excepthook

    def hook(*exception: Any) -> None:
        print_exception(*exception)
        leave_without_the_others(1)

    sys.excepthook = hook


def run_the_images_own() -> None:
    """Python imports only the first `sitecustomize` on its path."""
    elsewhere = [folder for folder in sys.path if Path(folder) != Path(__file__).parent]
    found = importlib.machinery.PathFinder.find_spec("sitecustomize", elsewhere)
    if found and found.loader:
        found.loader.exec_module(importlib.util.module_from_spec(found))


if __name__ == "sitecustomize":
    run_the_images_own()
    watch_for_exceptions()
    watch_for_exits()
