import re

import pytest

from portal.text import yaml
from quotas.formats import files
from quotas.formats.proposal import Target
from tests.quotas.formats.test_quota_files import EVERYTHING, TWO_DEPARTMENTS, read


@pytest.mark.parametrize("name", files.WRITERS)
def test_exports_pass_the_real_crds(kube, crds, name):
    crds("kueue-*", "ack-*")
    for tree_spec in (EVERYTHING, read(TWO_DEPARTMENTS).tree_spec):
        text, _ = files.write(name, tree_spec, Target())
        for part, document in zip(text.split("---\n"), yaml.load_all(text), strict=True):
            data = document.data
            path = kube.custom_path(data["apiVersion"], data["kind"], is_namespaced="namespace" in data["metadata"])
            body = re.sub(r"(?m)^  namespace: .*", f"  namespace: {kube.namespace}", part)
            response = kube.send_yaml(f"{path}?dryRun=All&fieldValidation=Strict", body)
            assert response.status == 201, response.data
