from jobs.models.attempt import Attempt, Event, Pod
from jobs.models.consumption import Consumption
from jobs.models.job import Job, JobQuerySet, Source
from jobs.models.job_set import JobSet
from jobs.models.library import LibraryItem, LibraryVersion
from jobs.models.log import Log, LogChunk, PodLog, SavedFile
from jobs.models.machines import Machines
from jobs.models.notice import Channel, News, Notice, Occasion, Subscription, Webhook
from jobs.models.replay import Replay
from jobs.models.upload import Upload, UploadPart

__all__ = [
    "Attempt",
    "Channel",
    "Consumption",
    "Event",
    "Job",
    "JobQuerySet",
    "JobSet",
    "LibraryItem",
    "LibraryVersion",
    "Log",
    "LogChunk",
    "Machines",
    "News",
    "Notice",
    "Occasion",
    "Pod",
    "PodLog",
    "Replay",
    "SavedFile",
    "Source",
    "Subscription",
    "Upload",
    "UploadPart",
    "Webhook",
]
