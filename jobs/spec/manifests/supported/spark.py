import re
from collections.abc import Iterable

from jobs.spec.manifests import pod_fields
from jobs.spec.manifests.base import ManifestKind, Pods, PodTemplate, Progress
from jobs.spec.manifests.fields import (
    NotAllowed,
    Object,
    alike,
    cleanup,
    count,
    flag,
    jobdecks_to_set,
    mapping_of,
    number,
    only,
    quantity,
    text,
    texts,
    uses,
)
from jobs.spec.notes import Notes
from jobs.spec.spark_memory import mebibytes

_LEAST_OVERHEAD_MIB = 384
_SHAPES_PODS = re.compile(r"spark\.(kubernetes\.|master$|submit\.|\w+\.resource\.|app\.name$)")


def _setting(key: str) -> str:
    if _SHAPES_PODS.match(key) or not re.fullmatch(r"spark\.[-\w.]+", key):
        raise NotAllowed(
            "This setting could shape the pods past Jobdeck's checks. Use the fields of driver and executor."
        )
    return key


def _no_option(value: str) -> str:
    """The controller puts it on spark-submit's command line."""
    if value.lstrip().startswith("-"):
        raise NotAllowed("This cannot start with a hyphen.")
    return value


def _memory(value: str) -> str:
    mebibytes(value)
    return value


_ROLE = {
    **pod_fields.PLACEMENT,
    **pod_fields.DNS,
    **alike(text, "image javaOptions"),
    **alike(count, "cores terminationGracePeriodSeconds"),
    **alike(quantity, "coreRequest coreLimit"),
    **alike(_memory, "memory memoryOverhead memoryLimit"),
    **alike([pod_fields.CONTAINER], "sidecars initContainers"),
    "gpu": {"name": text, "quantity": count},
    "labels": pod_fields.LABELS,
    "annotations": pod_fields.ANNOTATIONS,
    "env": pod_fields.ENV,
    "envFrom": pod_fields.ENV_FROM,
    "envVars": texts,
    "envSecretKeyRefs": mapping_of(uses("secret", alike(text, "name key"))),
    "configMaps": [{"name": pod_fields.CONFIG_MAP, "path": text}],
    "secrets": [uses("secret", alike(text, "name path secretType"))],
    "volumeMounts": pod_fields.MOUNTS,
    "ports": [{**alike(text, "name protocol"), "containerPort": count}],
    "lifecycle": pod_fields.LIFECYCLE,
    "securityContext": pod_fields.CONTAINER_SECURITY,
    "podSecurityContext": pod_fields.POD_SECURITY,
    "serviceAccount": pod_fields.SERVICE_ACCOUNT,
    "priorityClassName": pod_fields.PRIORITY_CLASS,
    "shareProcessNamespace": flag,
    "hostNetwork": pod_fields.NO_HOST["hostNetwork"],
}


class SparkApplication(ManifestKind):
    api_version, name = "sparkoperator.k8s.io/v1beta2", "SparkApplication"
    suspend, account_key, needs_own_account = None, "serviceAccount", True
    spec_fields = {
        **alike(text, "type sparkVersion pythonVersion image imagePullPolicy memoryOverheadFactor"),
        **alike(_no_option, "mainClass mainApplicationFile"),
        **alike(count, "failureRetries retryInterval"),
        "mode": only("cluster", why="In client mode the driver would run inside Spark's controller."),
        "arguments": [text],
        "deps": alike([_no_option], "jars files pyFiles archives packages excludePackages repositories"),
        "sparkConf": mapping_of(text, _setting),
        "hadoopConf": texts,
        "hadoopConfigMap": pod_fields.CONFIG_MAP,
        "imagePullSecrets": [uses("pull secret", text)],
        "nodeSelector": texts,
        "volumes": pod_fields.VOLUMES,
        "driver": _ROLE,
        "executor": {**_ROLE, "instances": count, "deleteOnTermination": flag},
        "dynamicAllocation": {
            **alike(flag, "enabled shuffleTrackingEnabled"),
            **alike(count, "initialExecutors minExecutors maxExecutors shuffleTrackingTimeout"),
        },
        "restartPolicy": {
            "type": text,
            **alike(count, "onFailureRetries onFailureRetryInterval"),
            **alike(count, "onSubmissionFailureRetries onSubmissionFailureRetryInterval"),
        },
        "suspend": jobdecks_to_set,
        "timeToLiveSeconds": cleanup,
    }

    def pods(self, manifest: Object, notes: Notes) -> Iterable[Pods]:
        spec = manifest["spec"]
        if not spec["mainApplicationFile"]:  # without it the arguments would be spark-submit's own
            raise KeyError("mainApplicationFile")
        yield Pods("driver", ("spec", "driver"), _pod(spec, "driver"), 1, is_head=True)
        dynamic, path = _dynamic_allocation(spec), ("spec", "executor")
        instances = count(_chosen(spec, "executor", "instances", "0" if dynamic else "1"))
        if not dynamic:
            yield Pods("executor", path, _pod(spec, "executor"), instances)
            return
        least = max(1, instances, *(count(str(dynamic.get(key, 0))) for key in ("minExecutors", "initialExecutors")))
        most = max(least, count(str(dynamic.get("maxExecutors", 0))))
        assumed = f"Spark chooses its executors as it runs. Quota is held for {least} to {most}"
        said = f"{assumed}, as many as fit at the start, and that becomes maxExecutors."
        if "maxExecutors" not in dynamic:
            said = f"It has no maxExecutors, so {most} is assumed and set. Give one to let Spark add more."
        notes.warn(path, said)
        yield Pods("executor", path, _pod(spec, "executor"), most, least)

    def pod_templates(self, manifest: Object) -> Iterable[PodTemplate]:
        shared = manifest["spec"].pop("nodeSelector", {})  # it may not stand beside a role's own
        for name in ("driver", "executor"):
            role = manifest["spec"].setdefault(name, {})
            role |= {"nodeSelector": shared | role.get("nodeSelector", {})} if shared else {}
            yield PodTemplate(name, role, role, [role], calls_api=name == "driver")

    def adapt(self, manifest: Object, name: str, counts: dict[str, int], pull_secrets: list[str]) -> None:
        spec = manifest["spec"]
        if _dynamic_allocation(spec):
            spec.setdefault("dynamicAllocation", {}).update(enabled=True, maxExecutors=counts["executor"])
        if pull_secrets:
            spec.setdefault("imagePullSecrets", pull_secrets)

    def progress(self, status: Object) -> Progress:
        application = status.get("applicationState") or {}
        state = application.get("state", "")
        return Progress(state, application.get("errorMessage", ""), {"COMPLETED": True, "FAILED": False}.get(state))


def _chosen(spec: Object, role: str, key: str, default: str) -> str:
    """A field wins over the setting of the same name."""
    return str(spec.get(role, {}).get(key, spec.get("sparkConf", {}).get(f"spark.{role}.{key}", default)))


def _dynamic_allocation(spec: Object) -> Object:
    """Empty unless it is on."""
    prefix = "spark.dynamicAllocation."
    chosen = {key.removeprefix(prefix): value for key, value in spec.get("sparkConf", {}).items() if prefix in key}
    fields = spec.get("dynamicAllocation", {})
    chosen |= fields if fields.get("enabled") else {}
    return chosen if str(chosen.get("enabled")).strip().lower() == "true" else {}


def _pod(spec: Object, name: str) -> Object:
    role, settings, is_jvm = spec.get(name, {}), spec.get("sparkConf", {}), spec["type"] in ("Java", "Scala")
    heap = mebibytes(_chosen(spec, name, "memory", "1g"))
    usual = spec.get("memoryOverheadFactor", "0.1" if is_jvm else "0.4")
    factor = number(settings.get(f"spark.{name}.memoryOverheadFactor", usual))
    least = mebibytes(settings.get(f"spark.{name}.minMemoryOverhead", str(_LEAST_OVERHEAD_MIB)))
    memory = heap + mebibytes(_chosen(spec, name, "memoryOverhead", str(max(least, int(heap * factor)))))
    if name == "executor" and spec["type"] == "Python":
        memory += mebibytes(settings.get("spark.executor.pyspark.memory", "0"))
    if name == "executor" and settings.get("spark.memory.offHeap.enabled", "").strip().lower() == "true":
        size = settings.get("spark.memory.offHeap.size", "0")
        memory += mebibytes(f"{size}b" if size.isdecimal() else size)  # this one alone counts bytes
    requests = {"cpu": role.get("coreRequest") or _chosen(spec, name, "cores", "1"), "memory": f"{memory}Mi"}
    requests |= {role["gpu"]["name"]: role["gpu"]["quantity"]} if "gpu" in role else {}
    containers = [{"image": role.get("image", spec.get("image", "")), "resources": {"requests": requests}}]
    selector = spec.get("nodeSelector", {}) | role.get("nodeSelector", {})
    return dict(role, containers=containers + role.get("sidecars", []), nodeSelector=selector)
