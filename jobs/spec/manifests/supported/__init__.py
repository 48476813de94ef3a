"""A new kind of manifest is one module here, and one entry below."""

from jobs.spec.manifests.base import ManifestKind
from jobs.spec.manifests.supported.argo import Workflow
from jobs.spec.manifests.supported.job import JobManifest
from jobs.spec.manifests.supported.jobset import JobSetManifest
from jobs.spec.manifests.supported.kubeflow import LegacyMPIJob, MPIJob, PyTorchJob, TFJob
from jobs.spec.manifests.supported.rayjob import RayJob
from jobs.spec.manifests.supported.spark import SparkApplication

_ALL = (
    JobManifest(),
    JobSetManifest(),
    RayJob(),
    PyTorchJob(),
    TFJob(),
    MPIJob(),
    LegacyMPIJob(),
    SparkApplication(),
    Workflow(),
)
MANIFEST_KINDS: dict[str, ManifestKind] = {kind.type: kind for kind in _ALL}
JOB, JOBSET, RAYJOB = (kind.type for kind in _ALL[:3])
