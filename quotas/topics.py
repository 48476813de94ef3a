"""Where open pages hear that a queue's jobs or usage changed."""

from portal.core.live import nudge
from portal.core.models import User
from quotas.models import Tenant

EVERY_QUEUE = "queues"


def queue_topic(tenant_id: int) -> str:
    return f"queue.{tenant_id}"


def nudge_queue(tenant_id: int) -> None:
    nudge(queue_topic(tenant_id), EVERY_QUEUE)


def queue_topics(user: User) -> list[str]:
    if user.is_operator:
        return [EVERY_QUEUE]
    return [queue_topic(pk) for pk in Tenant.objects.visible_to(user).values_list("pk", flat=True)]
