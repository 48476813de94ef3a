"""The client of a Jobdeck portal. Begin with `Client`. Later releases keep the names that are listed here."""

from jobdeck.client import Client
from jobdeck.errors import (
    InputError,
    JobdeckError,
    JobFailed,
    NotAllowed,
    NotConfigured,
    NotFound,
    OutputsMissing,
    PortalUnreachable,
    SubmitUnconfirmed,
    TokenRefused,
    WaitTimeout,
)
from jobdeck.handles import JobHandle, JobList, MetricPoint, MetricSummary, PrintedLine

__all__ = [
    "Client",
    "InputError",
    "JobFailed",
    "JobHandle",
    "JobList",
    "JobdeckError",
    "MetricPoint",
    "MetricSummary",
    "NotAllowed",
    "NotConfigured",
    "NotFound",
    "OutputsMissing",
    "PortalUnreachable",
    "PrintedLine",
    "SubmitUnconfirmed",
    "TokenRefused",
    "WaitTimeout",
]
