"""Passes go over many jobs, and one that raises must not keep the rest from their turn."""

import contextlib
import logging
from collections.abc import Callable, Iterator

from django.db import InterfaceError, OperationalError, connection, transaction

from jobs.backends.base import BackendError
from portal.core import log_context

logger = logging.getLogger(__name__)


@contextlib.contextmanager
def isolated(
    job_id: str = "", otherwise: Callable[[], None] | None = None, *, is_reading: bool = False
) -> Iterator[None]:
    """Log a fault, undo that job's part of the transaction, and go on. An outage concerns all, and so passes."""
    has_to_undo = connection.in_atomic_block and not is_reading
    with log_context.about(job=job_id):
        try:
            with transaction.atomic() if has_to_undo else contextlib.nullcontext():
                yield
        except (BackendError, OperationalError, InterfaceError):
            raise
        except Exception:
            logger.exception("The job could not be dealt with")
            if otherwise:
                with isolated(job_id):
                    otherwise()
