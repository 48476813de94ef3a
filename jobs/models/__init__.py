from jobs.models.attempt import Attempt, Event, Pod
from jobs.models.job import Job, JobQuerySet, Source
from jobs.models.job_set import JobSet
from jobs.models.library import LibraryItem, LibraryVersion
from jobs.models.log import Log, LogChunk, PodLog
from jobs.models.machines import Machines
from jobs.models.replay import Replay
from jobs.models.upload import Upload, UploadPart

__all__ = [
    "Attempt",
    "Event",
    "Job",
    "JobQuerySet",
    "JobSet",
    "LibraryItem",
    "LibraryVersion",
    "Log",
    "LogChunk",
    "Machines",
    "Pod",
    "PodLog",
    "Replay",
    "Source",
    "Upload",
    "UploadPart",
]
