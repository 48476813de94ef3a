from jobs.kinds.base import JobKind
from jobs.kinds.batch import Batch
from jobs.kinds.jax import Jax
from jobs.kinds.mpi import Mpi
from jobs.kinds.pytorch import PyTorch
from jobs.kinds.ray import Ray
from jobs.kinds.skypilot import SkyPilot
from jobs.kinds.spark import Spark
from jobs.kinds.tensorflow import TensorFlow

# A build is one pod that has to succeed, as in a batch job; `build` renders it.
KINDS: dict[str, JobKind] = {"batch": Batch(), "pytorch": PyTorch(), "ray": Ray(), "build": Batch()}
KINDS |= {"tensorflow": TensorFlow(), "jax": Jax(), "mpi": Mpi(), "spark": Spark(), "skypilot": SkyPilot()}
