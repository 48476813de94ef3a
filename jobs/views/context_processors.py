"""What every page needs to know of the viewer's notices."""

from typing import Any

from django.http import HttpRequest

from jobs.models import Channel, Subscription
from portal.core.auth.permissions import signed_in


def notices(request: HttpRequest) -> dict[str, Any]:
    return {
        "wants_notices": lambda: Subscription.objects.filter(user=signed_in(request), channel=Channel.BROWSER).exists()
    }
