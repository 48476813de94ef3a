from functools import partial
from typing import Any

from django import forms
from django.db import transaction

from portal.core.forms import ParsedField, pairs_field
from portal.core.models import User
from quotas import actions, ledger
from quotas.engine import resources
from quotas.models import Tenant
from quotas.profile import PodProfile


def _maximum_field(resource: str, help_text: str = "") -> ParsedField:
    return ParsedField(
        partial(resources.parse, resource),
        partial(resources.write, resource),
        label=resources.LABELS[resource],
        help_text=help_text,
        widget=forms.TextInput({"placeholder": "No limit"}),
    )


class DepartmentForm(forms.Form):
    name = forms.CharField(max_length=63, help_text="Also the name of its queue in job files. It cannot be changed.")
    description = forms.CharField(max_length=200, required=False)
    members = forms.ModelMultipleChoiceField(
        User.objects.order_by("username"), required=False, widget=forms.CheckboxSelectMultiple
    )

    cpu = _maximum_field(resources.CPU, "Cores, such as 64 or 500m.")
    memory = _maximum_field(resources.MEMORY, "Such as 256Gi.")
    gpu = _maximum_field(resources.GPU)
    pods = _maximum_field(resources.PODS)

    namespace = forms.CharField(required=False, help_text="It must exist. Blank means the cluster's default.")
    service_account = forms.CharField(required=False, help_text="For cloud access through IRSA or Workload Identity.")
    default_image = forms.CharField(required=False, help_text="For jobs that name no image.")
    pull_secrets = ParsedField(
        lambda text: text.replace(",", " ").split(), ", ".join, help_text="Names of Secrets, separated by commas."
    )
    env = pairs_field("HTTPS_PROXY=http://proxy:3128", label="Environment", help_text="A job's own values win.")
    labels = pairs_field("cost-centre=4711")
    annotations = pairs_field("example.com/contact=ml-platform")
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
            self.initial = {
                "name": tenant.name,
                "description": tenant.description,
                "members": list(tenant.memberships.values_list("user_id", flat=True)),
                **ledger.maxima().get(tenant.name, {}),
                **tenant.pod_profile,
            }

    @transaction.atomic
    def save(self, actor: User) -> Tenant:
        values = self.cleaned_data
        tenant = self.tenant or actions.create_department(values["name"], actor=actor)
        actions.set_description(tenant, values["description"], actor=actor)
        actions.set_members(tenant, values["members"], actor=actor)
        maximum = {name: values[name] for name in resources.LABELS if values[name] is not None}
        actions.set_maximum(tenant, maximum, actor=actor)
        profile = {name: values[name] for name in PodProfile.model_fields if values[name]}
        actions.set_pod_profile(tenant, profile, actor=actor)
        return tenant
