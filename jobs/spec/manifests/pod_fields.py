"""The fields that a manifest's pods may have. Jobdeck creates them with its own rights, so the list is a closed one."""

from jobs.spec.manifests import common_mistakes
from jobs.spec.manifests.fields import (
    NotAllowed,
    alike,
    checked,
    count,
    file_mode,
    flag,
    left_out,
    mapping_of,
    never,
    number_or_name,
    only,
    quantity,
    refused,
    text,
    texts,
    uses,
    whole,
)
from portal.text import names
from quotas.spec.pod_profile import RESERVED_KEYS, RESERVED_PREFIXES

_HOST = "A job may not reach into its node."
_POWER = "A job may not have more privileges than an ordinary container."

# Each of these would make the pod another controller's, or loosen its confinement.
_OTHERS_KEYS = (
    *("jobset.sigs.k8s.io/", "training.kubeflow.org/", "sparkoperator.k8s.io/", "workflows.argoproj.io/workflow"),
    *("ray.io/cluster", "ray.io/identifier", "ray.io/node-type", "spark-app-selector", "spark-role"),
    *("container.apparmor.security.", "seccomp.security.", "container.seccomp.security."),
    *("k8s.v1.cni.cncf.io/", "cni.projectcalico.org/", "iam.amazonaws.com/", "vault.hashicorp.com/"),
)


def _own_key(key: str) -> str:
    if "kueue.x-k8s.io/" in key:
        raise NotAllowed("Of Kueue's labels and annotations, only the job's own queue-name is read. Remove this one.")
    if key.startswith((*RESERVED_PREFIXES, *_OTHERS_KEYS)) or key in RESERVED_KEYS:
        raise NotAllowed("Only Jobdeck, a controller or the queue's pod profile may set this.")
    return names.check_label_key(key)


LABELS, ANNOTATIONS = mapping_of(text, _own_key), mapping_of(text, _own_key)
METADATA = {"labels": LABELS, "annotations": ANNOTATIONS, **alike(left_out(), "name namespace creationTimestamp")}

CONFIG_MAP = uses("config map", names.check_object_name)
SERVICE_ACCOUNT = uses("service account", text)
PRIORITY_CLASS = uses("priority class", text)

_FIELD = alike(text, "apiVersion fieldPath")
_RESOURCE_FIELD = alike(text, "containerName resource divisor")
_ITEMS = [{"key": text, "path": text, "mode": file_mode}]
_DOWNWARD = [{"path": text, "mode": file_mode, "fieldRef": _FIELD, "resourceFieldRef": _RESOURCE_FIELD}]
ENV = [
    {
        **alike(text, "name value"),
        "valueFrom": {
            "fieldRef": _FIELD,
            "resourceFieldRef": _RESOURCE_FIELD,
            "configMapKeyRef": {"name": CONFIG_MAP, "key": text, "optional": flag},
            "secretKeyRef": uses("secret", {"name": text, "key": text, "optional": flag}),
        },
    }
]
ENV_FROM = [
    {
        "prefix": text,
        "configMapRef": {"name": CONFIG_MAP, "optional": flag},
        "secretRef": uses("secret", {"name": text, "optional": flag}),
    }
]

_SECCOMP = {"type": only("RuntimeDefault", why=_POWER)}
_IDENTITY = {
    **alike(count, "runAsUser runAsGroup"),
    "runAsNonRoot": flag,
    "seccompProfile": _SECCOMP,
    "appArmorProfile": _SECCOMP,
}
CONTAINER_SECURITY = {
    **_IDENTITY,
    **alike(flag, "readOnlyRootFilesystem allowPrivilegeEscalation"),
    "privileged": never(_POWER),
    "procMount": only("Default", why=_POWER),
    "capabilities": {"drop": [text], "add": refused(_POWER)},
}
POD_SECURITY = {**_IDENTITY, "fsGroup": count, "fsGroupChangePolicy": text, "supplementalGroups": [count]}

# With a `host`, the kubelet would call any address that the node can reach.
_HANDLER = {
    "exec": {"command": [text]},
    "httpGet": {**alike(text, "path scheme"), "port": number_or_name, "httpHeaders": [alike(text, "name value")]},
    "tcpSocket": {"port": number_or_name},
}
_PROBE = {
    **_HANDLER,
    **alike(count, "initialDelaySeconds timeoutSeconds periodSeconds successThreshold failureThreshold"),
    "grpc": {"port": count, "service": text},
}
LIFECYCLE = alike({**_HANDLER, "sleep": {"seconds": count}}, "postStart preStop")
_CLAIMS = refused("Devices from resource claims cannot be counted against a quota.")
RESOURCES = checked({**alike(mapping_of(quantity), "requests limits"), "claims": _CLAIMS}, common_mistakes.of_resources)
MOUNTS = [
    {
        **alike(text, "name mountPath subPath subPathExpr"),
        "readOnly": flag,
        "mountPropagation": only("None", why=_HOST),
    }
]
CONTAINER = {
    **alike(
        text, "name image imagePullPolicy workingDir restartPolicy terminationMessagePath terminationMessagePolicy"
    ),
    **alike([text], "command args"),
    **alike(flag, "stdin stdinOnce tty"),
    **alike(_PROBE, "livenessProbe readinessProbe startupProbe"),
    "ports": [{**alike(text, "name protocol"), "containerPort": count, "hostPort": only(0, why=_HOST, rule=count)}],
    "env": ENV,
    "envFrom": ENV_FROM,
    "resources": RESOURCES,
    "volumeMounts": MOUNTS,
    "lifecycle": LIFECYCLE,
    "securityContext": CONTAINER_SECURITY,
}

_MOUNTED = {"items": _ITEMS, "optional": flag}
VOLUMES = [
    {
        "name": text,
        "emptyDir": {"medium": text, "sizeLimit": quantity},
        "configMap": {"name": CONFIG_MAP, "defaultMode": file_mode, **_MOUNTED},
        "secret": uses("secret", {"secretName": text, "defaultMode": file_mode, **_MOUNTED}),
        "downwardAPI": {"items": _DOWNWARD, "defaultMode": file_mode},
        "projected": {
            "defaultMode": file_mode,
            "sources": [
                {
                    "configMap": {"name": CONFIG_MAP, **_MOUNTED},
                    "secret": uses("secret", {"name": text, **_MOUNTED}),
                    "downwardAPI": {"items": _DOWNWARD},
                }
            ],
        },
        "persistentVolumeClaim": uses("volume", {"claimName": text, "readOnly": flag}),
        "nfs": uses("volume", {**alike(text, "server path"), "readOnly": flag}),
        "csi": uses("volume", {"driver": text, "volumeAttributes": texts, "readOnly": flag}),
        "hostPath": refused(_HOST),
    }
]

_EXPRESSIONS = [{**alike(text, "key operator"), "values": [text]}]
_SELECTOR = {"matchLabels": texts, "matchExpressions": _EXPRESSIONS}
_NODE_TERM = {"matchExpressions": _EXPRESSIONS, "matchFields": _EXPRESSIONS}
_POD_TERM = {"labelSelector": _SELECTOR, "topologyKey": text, **alike([text], "matchLabelKeys mismatchLabelKeys")}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_POD_AFFINITY = {REQUIRED: [_POD_TERM], _PREFERRED: [{"weight": whole, "podAffinityTerm": _POD_TERM}]}
PLACEMENT = {
    "nodeSelector": texts,
    "affinity": {
        "nodeAffinity": {
            REQUIRED: {"nodeSelectorTerms": [_NODE_TERM]},
            _PREFERRED: [{"weight": whole, "preference": _NODE_TERM}],
        },
        **alike(_POD_AFFINITY, "podAffinity podAntiAffinity"),
    },
    "tolerations": [uses("toleration", {**alike(text, "key operator value effect"), "tolerationSeconds": count})],
    "schedulerName": only("default-scheduler", why="Jobdeck's jobs are placed by the default scheduler."),
    "hostAliases": [{"ip": text, "hostnames": [text]}],
}
DNS = {"dnsConfig": {**alike([text], "nameservers searches"), "options": [alike(text, "name value")]}}
NO_HOST = alike(never(_HOST), "hostNetwork hostPID hostIPC")
PULL_SECRETS = [{"name": uses("pull secret", text)}]

POD = {
    **PLACEMENT,
    **DNS,
    **NO_HOST,
    **alike([checked(CONTAINER, common_mistakes.of_container)], "containers initContainers"),
    **alike(text, "restartPolicy dnsPolicy hostname subdomain"),
    **alike(count, "terminationGracePeriodSeconds activeDeadlineSeconds"),
    **alike(flag, "automountServiceAccountToken enableServiceLinks shareProcessNamespace setHostnameAsFQDN hostUsers"),
    **alike(SERVICE_ACCOUNT, "serviceAccountName serviceAccount"),
    "volumes": VOLUMES,
    "resources": RESOURCES,
    "securityContext": POD_SECURITY,
    "imagePullSecrets": PULL_SECRETS,
    "priorityClassName": PRIORITY_CLASS,
    "runtimeClassName": uses("runtime class", text),
    "os": {"name": text},
    "topologySpreadConstraints": [
        {
            **alike(text, "topologyKey whenUnsatisfiable nodeAffinityPolicy nodeTaintsPolicy"),
            **alike(count, "maxSkew minDomains"),
            "labelSelector": _SELECTOR,
            "matchLabelKeys": [text],
        }
    ],
    "nodeName": refused("Naming a node would bypass the scheduler. Use nodeSelector."),
    "resourceClaims": _CLAIMS,
}
TEMPLATE = {"metadata": METADATA, "spec": checked(POD, common_mistakes.of_pod)}
