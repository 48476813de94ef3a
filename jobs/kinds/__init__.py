from jobs.kinds.base import Kind
from jobs.kinds.batch import Batch
from jobs.kinds.ray import Ray

KINDS: dict[str, Kind] = {"batch": Batch(), "ray": Ray()}
