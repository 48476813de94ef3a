"""A new kind of manifest is one module here, and one entry below."""

from jobs.spec.native.base import NativeKind
from jobs.spec.native.kinds.argo import Workflow
from jobs.spec.native.kinds.job import Job
from jobs.spec.native.kinds.jobset import JobSet
from jobs.spec.native.kinds.kubeflow import LegacyMPIJob, MPIJob, PyTorchJob, TFJob
from jobs.spec.native.kinds.rayjob import RayJob
from jobs.spec.native.kinds.spark import SparkApplication

_ALL = (Job(), JobSet(), RayJob(), PyTorchJob(), TFJob(), MPIJob(), LegacyMPIJob(), SparkApplication(), Workflow())
NATIVE_KINDS: dict[str, NativeKind] = {kind.type: kind for kind in _ALL}
JOB, JOBSET, RAYJOB = (kind.type for kind in _ALL[:3])
