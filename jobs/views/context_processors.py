"""What every page needs to know of the viewer's notices."""

from typing import Any

from django.http import HttpRequest

from jobs.models import Channel, Subscription, Workspace
from portal.core.auth.permissions import signed_in


def notices(request: HttpRequest) -> dict[str, Any]:
    def wants_notices() -> bool:
        """The owner of a workspace is warned before it stops."""
        user = signed_in(request)
        subscribed = Subscription.objects.filter(user=user, channel=Channel.BROWSER).values("user")
        return subscribed.union(Workspace.objects.filter(owner=user).order_by().values("owner")).exists()

    return {"wants_notices": wants_notices}
