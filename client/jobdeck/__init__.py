"""The client of a Jobdeck portal. Begin with `Client`. Later releases keep the names that are listed here."""

from jobdeck.client import Client
from jobdeck.errors import (
    AccessDenied,
    InputError,
    JobdeckError,
    JobFailed,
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
    "AccessDenied",
    "Client",
    "InputError",
    "JobFailed",
    "JobHandle",
    "JobList",
    "JobdeckError",
    "MetricPoint",
    "MetricSummary",
    "NotConfigured",
    "NotFound",
    "OutputsMissing",
    "PortalUnreachable",
    "PrintedLine",
    "SubmitUnconfirmed",
    "TokenRefused",
    "WaitTimeout",
]
