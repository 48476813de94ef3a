"""Adding a cluster, and its settings."""

from django import forms

from portal.core.web.advanced import AdvancedPart
from portal.core.web.edit_conflicts import EditForm
from portal.core.web.forms import ParsedField
from portal.text.quantities import cpu_quantity, memory_quantity, parse_cpu, parse_memory
from quotas.models import Cluster

_ADVANCED = (
    *("login_hint", "impersonates", "impersonation_prefix", "prometheus_url"),
    *("builder_image", "build_namespace", "build_cpu", "build_memory"),
)


class NewClusterForm(forms.Form):
    name = forms.CharField(max_length=63, help_text="Queues and jobs name it so. It cannot be changed.")
    kubeconfig = forms.CharField(
        required=False,
        widget=forms.TextInput({"placeholder": "/etc/jobdeck/clusters/eu-west"}),
        help_text="A file or a mounted Secret that every process of the portal has. Changes to it apply at once.",
    )
    context = forms.CharField(required=False, help_text="Blank means the file's current one.")
    in_cluster = forms.BooleanField(
        label="It is the cluster that the portal runs in",
        required=False,
        help_text="The portal then uses its own service account, and needs no kubeconfig.",
    )


class ClusterForm(EditForm):
    admission = forms.ChoiceField(
        label="Who admits jobs",
        choices=Cluster.Admission.choices,
        help_text="With Kueue, its cohorts and queues become departments, and every job is handed to it at once.",
    )
    oversell = forms.FloatField(
        label="Oversell ratio", help_text="Above 1, more is admitted than the nodes hold, and pods wait in Kubernetes."
    )
    autoscales = forms.BooleanField(
        label="It autoscales", required=False, help_text="Today's nodes are then no limit: only quotas hold jobs back."
    )

    default_namespace = forms.CharField(help_text="For queues that have none of their own.")
    shape = forms.ChoiceField(
        label="Create jobs as", choices=Cluster.Shape.choices, help_text="For jobs that are not manifests."
    )

    login_hint = forms.CharField(
        label="When credentials expire",
        required=False,
        widget=forms.TextInput({"placeholder": "Run aws sso login --profile jobs on the portal's host."}),
        help_text="Shown to operators when the cluster turns the portal away.",
    )
    impersonates = forms.BooleanField(
        label="Create each job's objects as its owner",
        required=False,
        help_text="Kubernetes' RBAC then applies to the owner's username and groups.",
    )
    impersonation_prefix = forms.CharField(label="Prefix", required=False, help_text="Of those names, such as oidc:")

    prometheus_url = forms.CharField(
        label="Prometheus",
        required=False,
        widget=forms.TextInput({"placeholder": "http://prometheus.monitoring:9090"}),
        help_text="With the metrics of NVIDIA's DCGM exporter, it shows how busy jobs keep their GPUs.",
    )

    checkpoint_storage_class = forms.CharField(
        label="Storage class", required=False, help_text="One that offers ReadWriteMany, such as EFS, Filestore or NFS."
    )
    checkpoint_size = ParsedField(
        parse_memory, memory_quantity, label="Size", required=True, help_text="Of each new volume."
    )

    builder_image = forms.CharField(required=False, help_text="It needs buildah, tar and gzip. Blank means no builds.")
    build_namespace = forms.CharField(
        label="Namespace", required=False, help_text="For builds alone: it has the push credentials."
    )
    build_cpu = ParsedField(parse_cpu, cpu_quantity, label="CPU", required=True)
    build_memory = ParsedField(parse_memory, memory_quantity, label="Memory", required=True)

    @property
    def advanced(self) -> AdvancedPart:
        return AdvancedPart.of(self, _ADVANCED, {name: getattr(Cluster(), name) for name in _ADVANCED})

    def for_local_runner(self) -> None:
        for name in self.fields.keys() - {"oversell"}:
            self.fields[name].disabled = True
