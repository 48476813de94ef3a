from django.apps import AppConfig
from django.urls import register_converter
from django.urls.converters import StringConverter

from portal.core.signals import group_changed, user_disabled
from quotas.spec.rules import NAME


class DepartmentName(StringConverter):
    regex = NAME


class QuotasConfig(AppConfig):
    name = "quotas"

    def ready(self) -> None:
        from quotas.departments import invitations, revisions
        from quotas.models import Invitation

        register_converter(DepartmentName, "department")
        group_changed.connect(lambda **_: revisions.add_missing_personal_queues(), weak=False)
        group_changed.connect(lambda **_: Invitation.objects.revoke_groundless(), weak=False)
        user_disabled.connect(invitations.revoke_those_of)
