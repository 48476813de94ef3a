from jobs.models.job import Attempt, Event, Job, JobQuerySet, Pod
from jobs.models.library import LibraryItem, LibraryVersion
from jobs.models.log import Log, LogChunk, PodLog
from jobs.models.machines import Machines
from jobs.models.upload import Upload, UploadPart

__all__ = [
    "Attempt",
    "Event",
    "Job",
    "JobQuerySet",
    "LibraryItem",
    "LibraryVersion",
    "Log",
    "LogChunk",
    "Machines",
    "Pod",
    "PodLog",
    "Upload",
    "UploadPart",
]
