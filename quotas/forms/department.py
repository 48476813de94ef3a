"""One department's form. What its user may not change is shown, but locked."""

import re
from typing import Any

from django import forms
from django.core.exceptions import PermissionDenied
from django.http import QueryDict

from jobdeck.errors import InputError, Problem
from portal.core.models import User
from portal.core.web.advanced import AdvancedPart
from portal.core.web.edit_conflicts import EditForm
from portal.core.web.forms import ParsedField, code_area, pairs_field, show_problems, yaml_field
from portal.text.durations import parse_duration, say_duration
from portal.text.money import parse_amount, write_amount
from portal.text.pairs import parse_pairs, write_pairs
from quotas.departments import actions, revisions, store
from quotas.departments.permissions import Permissions
from quotas.departments.revisions import Revision
from quotas.engine import resources
from quotas.engine.tree import RESERVE_AFTER_S, QueueingStrategy, Tree
from quotas.forms import limits
from quotas.models import Billing, KueueSetup
from quotas.spec.departments import BUDGET_WARNING_PERCENT, DepartmentSpec, Role, find, root_of, tree_spec_of
from quotas.spec.pod_profile import PodProfile

_VOLUMES_EXAMPLE = """\
datasets: {claim: datasets, read_only: true}
home: {nfs: {server: nas.example.com, path: /exports/home}, mount_path: /home/shared}
fast: {scratch: 100Gi}"""
_POOLS_EXAMPLE = """\
gpus:
  selector: {karpenter.sh/nodepool: gpus}
  tolerations: [{key: nvidia.com/gpu, operator: Exists}]
spot: {selector: {karpenter.sh/capacity-type: spot}, max_pods: 200, wait_s: 5m}"""
_BUILDS_EXAMPLE = """\
repositories: {thumbnailer: registry.example.com/search/thumbnailer}
credentials: {search-push: search-registry}
cache_claim: build-cache
scratch: 30Gi"""
_WORKSPACES_EXAMPLE = """\
idle_s: 1h
max_running: 10
max_gpus: 4
home_size: 10Gi"""
_ROLE_OF = "role of "
_SETTINGS = ["parent", "order", *(name for name in store.PLAIN_SETTINGS if name != "pod_profile")]

_DEFAULTS = {
    "order": QueueingStrategy.BEST_EFFORT,
    "reserve_after_s": RESERVE_AFTER_S,
    "priority_factor": 1,
    "budget_warning_percent": BUDGET_WARNING_PERCENT,
}
_NOT_ADVANCED = ("name", "parent", "description", "budget", "budget_holds_jobs", "namespace", "default_image")
_STAND_IN = "this-department"


def _names_field(help_text: str, **options: Any) -> ParsedField:
    return ParsedField(lambda text: text.replace(",", " ").split(), ", ".join, help_text=help_text, **options)


class DepartmentForm(EditForm):
    name = forms.CharField(max_length=63, help_text="Also the name of its queue in job files. It cannot be changed.")
    parent = forms.ChoiceField(
        label="Inside", required=False, help_text="A department takes no jobs once another is inside it."
    )
    description = forms.CharField(max_length=200, required=False)

    order = forms.ChoiceField(
        choices=[
            (QueueingStrategy.BEST_EFFORT, "Best effort: smaller jobs may pass"),
            (QueueingStrategy.STRICT, "Strict: none passes"),
        ],
        required=False,
    )
    reserve_after_s = ParsedField(
        parse_duration,
        lambda seconds: say_duration(seconds, parts=4),
        label="Reserve after",
        help_text="A job that has waited this long is no longer passed.",
    )
    priority_factor = forms.FloatField(
        required=False, widget=forms.TextInput, help_text="With 2 it gets half the fair share of a sibling with 1."
    )
    max_priority = forms.IntegerField(
        label="Highest priority",
        required=False,
        min_value=-(10**6),
        max_value=10**6,
        widget=forms.TextInput({"placeholder": "Any"}),
    )
    is_paused = forms.BooleanField(label="Paused", required=False, help_text="Nothing starts. What runs goes on.")
    gives_personal_queues = forms.BooleanField(
        label="Give each member a personal queue",
        required=False,
        help_text="They share this quota and pod profile, with a fair share each.",
    )

    cost_centre = forms.CharField(max_length=100, required=False, help_text="Blank means that of the department above.")
    budget = ParsedField(
        lambda text: parse_amount(text, places=2),
        write_amount,
        label="Monthly budget",
        widget=forms.TextInput({"placeholder": "None", "inputmode": "decimal"}),
    )
    budget_warning_percent = forms.IntegerField(
        label="Warn at, %", required=False, min_value=1, max_value=100, widget=forms.TextInput
    )
    budget_holds_jobs = forms.BooleanField(
        label="Hold new jobs once it is spent", required=False, help_text="What runs goes on."
    )

    only_operators_invite = forms.BooleanField(
        label="Only operators invite people",
        required=False,
        help_text="Owners can still add those who have an account.",
    )
    only_operators_set_defaults = forms.BooleanField(
        label="Only operators set the team's defaults",
        required=False,
        help_text="Its image, variables and compute config.",
    )
    default_image_prefixes = _names_field(
        "Registries or repositories, separated by commas. Blank means any.", label="Owners choose its image from"
    )

    namespace = forms.CharField(required=False, help_text="It must exist. Blank means the cluster's default.")
    member_namespaces = ParsedField(
        lambda text: {name: value.strip() for name, value in parse_pairs(text).items()},
        write_pairs,
        label="Members' own namespaces",
        widget=code_area(2, "username=namespace"),
    )
    other_namespaces = _names_field("Kept for this queue, but not used for its jobs.")
    service_account = forms.CharField(required=False, help_text="For cloud access through IRSA or Workload Identity.")
    default_image = forms.CharField(required=False, help_text="For jobs that name none, unless its owners set one.")
    pull_secrets = _names_field("Names of Secrets, separated by commas.")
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
    overflow = _names_field("Pools to try in turn, in place of the default one.")
    clusters = _names_field("In order of preference, separated by commas. Blank means all.")
    builds = yaml_field(
        _BUILDS_EXAMPLE,
        label="Image builds",
        help_text="The Secrets and the claim are in the cluster's namespace for builds.",
    )
    workspaces = yaml_field(
        _WORKSPACES_EXAMPLE,
        help_text="When an idle one stops, how many may run at once, and the size and storage_class of new homes.",
    )
    api_accounts = _names_field(
        "Service accounts whose pods get their API token. Spark and Argo need one.", label="API accounts"
    )
    priority_classes = _names_field("")
    runtime_classes = _names_field("")
    tolerations = yaml_field(
        "- {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}", help_text="Besides those of its node pools."
    )
    run_as_user = forms.IntegerField(
        label="User id", required=False, help_text="Blank: the image's, if the namespace allows it."
    )
    fs_group = forms.IntegerField(
        label="Group id of volumes", required=False, help_text="The pods' fsGroup, so that they can write."
    )
    runtime_class = forms.CharField(required=False, help_text="Such as nvidia or gvisor.")
    stall_timeout_s = forms.CharField(
        label="Stop hung jobs after", required=False, help_text="Such as 30m without output or work. Blank: never."
    )
    limit_cpu = forms.BooleanField(
        label="Limit each pod to the CPU it asked for",
        required=False,
        help_text="Without this a pod may use its node's idle CPU. Memory is always limited.",
    )

    def __init__(self, data: QueryDict | None, name: str | None, actor: User, parent: str = "") -> None:
        super().__init__(data)
        self.actor, self.is_new = actor, name is None
        sent = data or QueryDict()
        self.typed = {key: str(sent[key]) for key in sent}
        rows = zip(sent.getlist("member"), sent.getlist("role"), strict=False)
        self.typed_members = {each.strip().replace("\0", ""): role for each, role in rows if each.strip()}
        tree_spec = store.load()
        self.saved = (
            tree_spec[name] if name else DepartmentSpec("", parent if parent in tree_spec else root_of(tree_spec).name)
        )
        self.permissions, self.tree = Permissions(actor, tree_spec), Tree(tree_spec.values())
        self.initial = {**{key: getattr(self.saved, key) for key in ("name", *_SETTINGS)}, **self.saved.pod_profile}
        self.quota_errors: dict[tuple[str, str], str] = {}
        self.member_errors: list[str] = []
        self.follows_kueue = any(
            name in each.values() for each in KueueSetup.objects.values_list("departments", flat=True)
        )

        places = [each for each in self.tree if not (each.person or (name and self.tree.is_within(each.name, name)))]
        choices = [(each.name, "– " * (len(self.tree.path(each.name)) - 1) + each.name) for each in places]
        self.fields["parent"].choices = choices if actor.is_operator else []  # type: ignore[attr-defined]
        self.fields["budget"].help_text = f"In {Billing.current().currency}, with everything in it."
        self.fields["name"].disabled = not self.is_new
        for key in _SETTINGS:
            is_kueues = self.follows_kueue and self.saved.parent is not None and key in revisions.KUEUES_OWN
            self.fields[key].disabled = is_kueues or not self.may_change(key)
        if self.saved.parent is None or self.saved.person or not actor.is_operator:
            del self.fields["parent"]
        is_divided = name and self.tree.children(name) and not self.saved.gives_personal_queues
        if self.saved.person or is_divided:  # it has no line of its own, or follows its department's rules
            del self.fields["order"], self.fields["reserve_after_s"]
        for key in PodProfile.model_fields if not self.has_profile else ():
            del self.fields[key]

    def may_change(self, setting: str) -> bool:
        return self.permissions.allow(self.saved.name, setting)

    @property
    def has_fixed_limits(self) -> bool:
        return not self.may_change("quota")

    @property
    def has_profile(self) -> bool:
        return self.may_change("pod_profile") and self.saved.parent is not None and not self.saved.person

    @property
    def quota_rows(self) -> list[tuple[str, list[limits.Input]]]:
        rows = []
        for name in resources.names_in(
            *(part for each in self.tree for part in (each.quota.minimum, each.quota.maximum))
        ):
            is_locked = not self.may_change("quota")
            inputs = [
                limits.quota_input("", self.saved.quota, part, name, self.typed, is_locked=is_locked)
                for part in limits.PARTS
            ]
            for part, each in zip(limits.PARTS, inputs, strict=True):
                each.error = self.quota_errors.get((part, name), "")
            rows.append((resources.label(name), inputs))
        return rows

    @property
    def limit_rows(self) -> list[tuple[str, list[limits.Input]]]:
        """Without the lending limits, which are among the advanced settings."""
        return [(label, inputs[:-1]) for label, inputs in self.quota_rows]

    @property
    def lending_inputs(self) -> list[tuple[str, limits.Input]]:
        return [(label, inputs[-1]) for label, inputs in self.quota_rows]

    @property
    def advanced(self) -> AdvancedPart:
        part = AdvancedPart.of(self, (name for name in self.fields if name not in _NOT_ADVANCED), _DEFAULTS)
        lending = [each for _, each in self.lending_inputs]
        changed = ["Lending limits"] * any(each.value for each in lending) + part.changed
        return AdvancedPart(part.has_errors or any(each.error for each in lending), changed)

    @property
    def member_rows(self) -> list[tuple[str, str]]:
        if self.is_bound:
            return [(name, role) for name, role in self.typed_members.items() if role]
        return sorted(self.saved.members.items(), key=lambda row: (len(Role(row[1]).or_higher), row[0]))

    def saved_texts(self) -> dict[str, str]:
        if self.is_new:
            return {}
        roles = {_ROLE_OF + name: str(role) for name, role in self.saved.members.items()}
        return super().saved_texts() | {key: each.saved for key, each in self._quota_inputs().items()} | roles

    def typed_texts(self) -> dict[str, str]:
        roles = {_ROLE_OF + name: role for name, role in self.member_rows}
        return super().typed_texts() | {key: each.value for key, each in self._quota_inputs().items()} | roles

    def put_text(self, key: str, text: str) -> None:
        if key in self.fields:
            super().put_text(key, text)
        elif key.startswith(_ROLE_OF):
            self.typed_members[key.removeprefix(_ROLE_OF)] = text
        else:
            self.typed[key] = text

    def label_of(self, key: str) -> str:
        if key in self.fields:
            return super().label_of(key)
        return found.label if (found := self._quota_inputs().get(key)) else f"The {key}"

    def _quota_inputs(self) -> dict[str, limits.Input]:
        return {each.name: each for _, inputs in self.quota_rows for each in inputs}

    def clean(self) -> None:
        """Asking for a preview shows every error at once."""
        texts = limits.typed_by_department(self.typed).get("", {})
        self.quota, self.quota_errors = limits.edited_quota(self.saved.quota, texts)
        settings = self._settings()
        if "pod_profile" in settings:
            settings["pod_profile"] = self._right_part_of(settings["pod_profile"])
        if self.is_new and (taken := find(tree_spec_of(self.tree), self.cleaned_data.get("name", ""))):
            self.add_error("name", f"There already is a department named {taken.name}.")
        self._attempt(revisions.preview, settings)
        if (self.quota_errors or self.member_errors) and not self.errors:
            self.add_error(None, "Nothing was saved yet. Correct the marked fields.")

    def _right_part_of(self, profile: dict[str, Any]) -> dict[str, Any]:
        """It shows what is wrong with the others, so that these can still be checked against the tree."""
        is_first = True
        while True:
            try:
                return actions.read_profile(profile)
            except InputError as error:
                if is_first:  # later errors only follow from what was left out
                    show_problems(self, error)
                wrong = {re.split(r"[.\[]", problem.field)[0] for problem in error.problems} & profile.keys()
                profile, is_first = {key: profile[key] for key in profile.keys() - wrong if wrong}, False

    def save(self) -> Revision | None:
        return self._attempt(revisions.apply, self._settings())

    def _settings(self) -> dict[str, Any]:
        given = self.cleaned_data
        settings = {key: given[key] for key in _SETTINGS if key in given}
        settings |= {key: value for key, value in _DEFAULTS.items() if settings.get(key, value) in (None, "")}
        settings["default_image_prefixes"] = settings.get("default_image_prefixes") or []
        settings["order"] = QueueingStrategy(settings.get("order", self.saved.order))
        settings["members"] = {name: Role(role) for name, role in self.member_rows if role in list(Role)}
        if self.has_profile:
            filled = (key for key in PodProfile.model_fields if given.get(key) or type(given.get(key)) is int)
            settings["pod_profile"] = {key: given[key] for key in filled}
        return settings | {"quota": self.quota}

    def _attempt(self, revise: Any, settings: dict[str, Any]) -> Revision | None:
        name = self.cleaned_data.get("name", _STAND_IN)
        try:
            revision: Revision = revise(
                (actions.adding if self.is_new else actions.changing)(name, **settings), actor=self.actor
            )
            return revision
        except revisions.InvalidRevision as error:
            for fault in error.faults:
                if fault.field in limits.PARTS:  # a parent's is caused by this one's
                    self.quota_errors.setdefault((fault.field, fault.resource), fault.message.replace(_STAND_IN, "It"))
                elif fault.field == "members":
                    self.member_errors.append(fault.message)
                elif not (name == _STAND_IN and fault.field == "name"):
                    show_problems(
                        self, InputError.of(fault.problem if fault.field in self.fields else Problem(fault.message))
                    )
        except InputError as error:
            show_problems(self, error)
        except PermissionDenied as error:
            self.add_error(None, str(error))
        return None
