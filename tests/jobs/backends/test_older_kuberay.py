import json

import pytest

from jobs.backends.base import Refused
from jobs.backends.kubernetes.api import Api
from jobs.backends.kubernetes.backend import KubernetesBackend
from jobs.backends.kubernetes.credentials import CredentialSource
from jobs.kinds import rendering
from jobs.kinds.base import LaunchSpec
from portal.core.models import random_id
from quotas.spec.pod_profile import PodProfile
from tests.helpers import from_template, wait_for
from tests.services.cluster import CRDS

RAYJOBS = f"{CRDS}/rayjobs.ray.io"
AUTH_OPTIONS = (
    "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/rayClusterSpec/properties/authOptions"
)


@pytest.mark.full
@pytest.mark.parametrize("lacking", [AUTH_OPTIONS, f"{AUTH_OPTIONS}/properties/secretName"], ids=["1.4", "1.5.1"])
def test_a_kuberay_that_cannot_use_the_job_s_token_is_named(kube, kubeconfig, crds, lacking):
    crds("kuberay-*rayjobs*")
    spec = from_template("ray", {}).spec.but(image="image:1")
    run = LaunchSpec("here", random_id(), 1, kube.namespace, spec, PodProfile(), "sesame", shape="rayjob")
    rayjob, versions = rendering.render(run)[-1], kube.get(RAYJOBS)["spec"]["versions"]

    def change_crd(change, status):
        answer = kube.request("PATCH", RAYJOBS, [change], {"Content-Type": "application/json-patch+json"})
        assert "spec" in json.loads(answer.data), answer.data
        dry_run = f"{kube.path_of(rayjob)}?dryRun=All&fieldValidation=Strict"
        wait_for(lambda: kube.request("POST", dry_run, rayjob).status == status)

    change_crd({"op": "remove", "path": lacking}, 400)
    try:
        with pytest.raises(Refused, match=r"KubeRay, or its CRDs, must be upgraded to 1\.6"):
            KubernetesBackend(Api(CredentialSource(str(kubeconfig))), "here").launch(run)
    finally:
        change_crd({"op": "replace", "path": "/spec/versions", "value": versions}, 201)
