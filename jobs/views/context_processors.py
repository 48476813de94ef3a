"""What every page needs to know of the viewer's notices, and of a new installation's setup."""

from typing import Any

from django.http import HttpRequest

from jobs.models import Channel, Schedule, Subscription, Workspace
from jobs.notices.actions import unread
from jobs.ops.setup import unfinished
from portal.core.auth.permissions import signed_in


def notices(request: HttpRequest) -> dict[str, Any]:
    def wants_notices() -> bool:
        """Without having asked, an owner is told that a job hangs or a schedule fails, and of an idle workspace."""
        user = signed_in(request)
        subscribed = Subscription.objects.filter(user=user, channel=Channel.BROWSER).values("user")
        workspaces = Workspace.objects.filter(owner=user).order_by().values("owner")
        schedules = Schedule.objects.filter(owner=user).values("owner")
        return subscribed.union(workspaces, schedules, unread(user).order_by().values("user")).exists()

    return {"wants_notices": wants_notices}


def setup(request: HttpRequest) -> dict[str, Any]:
    return {"setup": lambda: unfinished(signed_in(request)) if request.user.is_authenticated else None}
