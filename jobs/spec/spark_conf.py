"""The rules for the settings of a Spark job."""

import re

from jobs.spec import spark_memory
from jobs.spec.model import JobSpec
from jobs.spec.notes import Notes

MAX_BYTES = 40_000  # with their escapes, they travel in one variable
_CORES = ("spark.executor.cores", "spark.task.cpus")
_FIXED = re.compile(r"spark\.(master(\.rest\..*)?|authenticate(\.secret.*)?|driver\.(host|bindAddress)|ui\.port)")


def check_spark_conf(settings: dict[str, str]) -> dict[str, str]:
    for name, value in settings.items():
        if not re.fullmatch(r"spark\.[-\w.]+", name, re.ASCII):
            raise ValueError(f"“{name}” is not the name of a setting, such as spark.sql.shuffle.partitions.")
        if _FIXED.fullmatch(name):
            raise ValueError(f"Jobdeck sets {name} itself.")
        if name in _CORES and not re.fullmatch(r"[1-9]\d{0,5}", value, re.ASCII):
            raise ValueError(f"{name} is a whole number of cores, and not “{value}”.")
        if name in spark_memory.HEAPS.values():
            spark_memory.mebibytes(value)
    if sum(len(f"{name}={value} ".encode()) for name, value in settings.items()) > MAX_BYTES:
        raise ValueError(f"Together the settings are longer than the limit of {MAX_BYTES:,} bytes.")
    return settings


def check_job(spec: JobSpec, notes: Notes) -> None:
    """Once its groups are sized. Spark would wait for ever for a worker that has room for an executor."""
    spark_memory.check(spec.groups, spec.spark_conf, notes)
    most = max((group.whole_cpus for group in spec.groups if group.role == "worker"), default=0)
    for name in _CORES:
        if 0 < most < int(spec.spark_conf.get(name, 0)):
            notes.error(("spark_conf", name), f"No worker has so many CPUs. The largest has {most}.")
    why = "The driver runs on the head, so leave out the deploy mode cluster."
    if spec.spark_conf.get("spark.submit.deployMode") == "cluster":
        notes.error(("spark_conf", "spark.submit.deployMode"), why)
    if re.search(r"(--deploy-mode|deployMode)[ =]+cluster\b", spec.entrypoint):
        notes.error(("entrypoint",), why)
