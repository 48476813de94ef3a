"""A change to the tree that has not been made yet: what was typed into the tree editor, or a quota file."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from jobdeck.errors import InputError
from portal.core.models import User
from quotas.departments import actions, revisions
from quotas.departments.revisions import Revision
from quotas.forms.tree import TreeEditor
from quotas.models import Cluster


@dataclass(frozen=True)
class Draft:
    limits: Mapping[str, str] = field(default_factory=dict)  # the editor's inputs that were changed
    cluster: str = ""  # whose limits those are
    text: str = ""

    def preview(self, actor: User) -> Revision:
        if self.text:
            return actions.import_quotas(self.text, apply=False, actor=actor)
        return revisions.preview(self._edit(actor), actor=actor)

    def apply(self, fingerprint: str, actor: User) -> Revision:
        if self.text:
            return actions.import_quotas(self.text, apply=True, fingerprint=fingerprint, actor=actor)
        return revisions.apply(self._edit(actor), fingerprint=fingerprint, actor=actor)

    def _edit(self, actor: User) -> revisions.Edit:
        cluster = Cluster.objects.filter(name=self.cluster).first()
        if self.cluster and cluster is None:
            raise InputError(f"There is no cluster {self.cluster}.")
        return TreeEditor(self.limits, cluster, actor).edit
