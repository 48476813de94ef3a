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

        register_converter(DepartmentName, "department")
        group_changed.connect(lambda **_: revisions.add_missing_personal_queues(), weak=False)
        user_disabled.connect(invitations.revoke_those_of)
