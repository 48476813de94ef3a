"""Lets a process end after an uncaught exception. It runs in the job's own Python, as its `sitecustomize`.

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
from typing import Any

EXIT_HANDLERS_S = 10


def limit_exit_handlers() -> None:
    """This timer needs no thread of Python's, and exits with 1."""
    faulthandler.dump_traceback_later(EXIT_HANDLERS_S, exit=True, file=os.open(os.devnull, os.O_WRONLY))


def watch_for_exceptions() -> None:
    print_exception = sys.excepthook

    def hook(*exception: Any) -> None:
        print_exception(*exception)
        if "jax" in sys.modules:
            atexit.register(limit_exit_handlers)  # the last to be registered runs first
        if "mpi4py.MPI" in sys.modules:
            importlib.import_module("mpi4py.run").set_abort_status(1)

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
