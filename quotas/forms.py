from collections.abc import Callable
from functools import partial
from typing import Any

from django import forms
from django.db import transaction

from portal.core.forms import ParsedField, code_area, pairs_field, show_problems, yaml_field
from portal.core.models import User
from portal.text.pairs import parse_pairs, write_pairs
from portal.text.problems import InputError
from quotas import actions, ledger
from quotas.engine import resources
from quotas.models import Membership, Tenant
from quotas.profile import PodProfile

_VOLUMES_EXAMPLE = """\
datasets: {claim: datasets, read_only: true}
home: {nfs: {server: nas.example.com, path: /exports/home}, mount_path: /home/shared}
fast: {scratch: 100Gi}"""
_POOLS_EXAMPLE = """\
gpus:
  selector: {karpenter.sh/nodepool: gpus}
  tolerations: [{key: nvidia.com/gpu, operator: Exists}]"""


def _maximum_field(resource: str, help_text: str = "") -> ParsedField:
    return ParsedField(
        partial(resources.parse, resource),
        partial(resources.write, resource),
        label=resources.LABELS[resource],
        help_text=help_text,
        widget=forms.TextInput({"placeholder": "No limit"}),
    )


def _people_field(help_text: str) -> forms.Field:
    people = User.objects.order_by("username")
    return forms.ModelMultipleChoiceField(
        people, required=False, widget=forms.CheckboxSelectMultiple, help_text=help_text
    )


class DepartmentForm(forms.Form):
    name = forms.CharField(max_length=63, help_text="Also the name of its queue in job files. It cannot be changed.")
    description = forms.CharField(max_length=200, required=False)
    members = _people_field("They see, submit and cancel this queue's jobs. New people are added under Users.")
    owners = _people_field("Members who also write the department's templates.")

    cpu = _maximum_field(resources.CPU, "Cores, such as 64 or 500m.")
    memory = _maximum_field(resources.MEMORY, "Such as 256Gi.")
    gpu = _maximum_field(resources.GPU)
    pods = _maximum_field(resources.PODS)
    extended = ParsedField(
        lambda text: resources.parse_all(parse_pairs(text)),
        write_pairs,
        label="Extended resources",
        widget=code_area(2, "vpc.amazonaws.com/efa=8"),
    )

    namespace = forms.CharField(required=False, help_text="It must exist. Blank means the cluster's default.")
    service_account = forms.CharField(required=False, help_text="For cloud access through IRSA or Workload Identity.")
    default_image = forms.CharField(required=False, help_text="For jobs that name no image.")
    pull_secrets = ParsedField(
        lambda text: text.replace(",", " ").split(), ", ".join, help_text="Names of Secrets, separated by commas."
    )
    env = pairs_field("HTTPS_PROXY=http://proxy:3128", label="Environment", help_text="A job's own values win.")
    labels = pairs_field("cost-centre=4711")
    annotations = pairs_field("example.com/contact=ml-platform")
    volumes = yaml_field(_VOLUMES_EXAMPLE, help_text="Jobs mount these by name. Each is a claim, nfs, csi or scratch.")
    checkpoint_volume = forms.CharField(required=False, help_text="One of the volumes. Each job gets a folder on it.")
    secrets = yaml_field(
        "hf-token: {secret: huggingface, key: token}",
        help_text="Keys of Kubernetes Secrets that jobs may read into a variable.",
    )
    node_pools = yaml_field(_POOLS_EXAMPLE, help_text="Groups of nodes that jobs may name.")
    default_node_pool = forms.CharField(required=False, help_text="For groups that name none.")
    limit_cpu = forms.BooleanField(
        label="Limit each pod to the CPU it asked for",
        required=False,
        help_text="Without this a pod may use its node's idle CPU. Memory is always limited.",
    )

    def __init__(self, data: Any, tenant: Tenant | None) -> None:
        super().__init__(data)
        self.tenant = tenant
        if tenant:
            self.fields["name"].disabled = True
            maximum = ledger.maxima().get(tenant.name, {})
            self.initial = {
                "name": tenant.name,
                "description": tenant.description,
                "members": [user.pk for user in tenant.people()],
                "owners": [user.pk for user in tenant.people(Membership.Role.OWNER)],
                "extended": {name: amount for name, amount in maximum.items() if name not in resources.LABELS} or None,
                **maximum,
                **tenant.pod_profile,
            }

    def clean(self) -> None:
        """The actions check these again; asking first shows every error at once."""
        checks: list[Callable[[], object]] = [lambda: actions.read_profile(self._profile())]
        if not self.tenant and "name" in self.cleaned_data:
            checks.append(lambda: actions.check_new_name(self.cleaned_data["name"]))
        for check in checks:
            try:
                check()
            except InputError as error:
                show_problems(self, error)

    def _profile(self) -> dict[str, Any]:
        return {name: value for name, value in self.cleaned_data.items() if name in PodProfile.model_fields and value}

    @transaction.atomic
    def save(self, actor: User) -> Tenant:
        values = self.cleaned_data
        tenant = self.tenant or actions.create_department(values["name"], actor=actor)
        actions.set_description(tenant, values["description"], actor=actor)
        actions.set_members(tenant, values["members"], values["owners"], actor=actor)
        maximum = {name: values[name] for name in resources.LABELS if values[name] is not None}
        actions.set_maximum(tenant, maximum | (values["extended"] or {}), actor=actor)
        actions.set_pod_profile(tenant, self._profile(), actor=actor)
        return tenant
