from jobs.kinds.base import JobKind
from jobs.kinds.batch import Batch
from jobs.kinds.pytorch import PyTorch
from jobs.kinds.ray import Ray

# A build is one pod that has to succeed, as in a batch job; `build` renders it.
KINDS: dict[str, JobKind] = {"batch": Batch(), "pytorch": PyTorch(), "ray": Ray(), "build": Batch()}
