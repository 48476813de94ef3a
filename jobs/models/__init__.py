from jobs.models.attempt import Attempt, Event, Pod
from jobs.models.autoscaling import Autoscaling, ExtraWorker
from jobs.models.consumption import Consumption
from jobs.models.dependency import Dependency, Dependent, Prerequisite, Step
from jobs.models.job import Job, JobQuerySet, Source
from jobs.models.job_set import JobSet
from jobs.models.library import LibraryItem, LibraryVersion
from jobs.models.log import Log, LogBlock, LogChunk, PodLog, Redraws, SavedFile
from jobs.models.machines import Machines
from jobs.models.metrics import MetricCursor, Series, SeriesBlock
from jobs.models.namespace import Namespace
from jobs.models.notice import Channel, Notice, Occasion, OutboxEntry, Subscription, Webhook
from jobs.models.output import Output, OutputFile
from jobs.models.ray_submission import RaySubmission
from jobs.models.removed_job import RemovedJob
from jobs.models.replay import Replay
from jobs.models.schedule import Schedule, ScheduleRun
from jobs.models.secret import AttemptSecrets, EnvFile, Secret
from jobs.models.team_defaults import TeamDefaults
from jobs.models.upload import Upload, UploadFile, UploadPart
from jobs.models.waste import IdleSpan, UseSpan, WasteDay
from jobs.models.workspace import IdleStop, Workspace
