"""Where open pages hear that a queue's jobs or usage changed."""

from portal.core.broadcasts import broadcast
from portal.core.models import User
from quotas.models import Department

EVERY_QUEUE = "queues"


def queue_topic(department_id: int) -> str:
    return f"queue.{department_id}"


def broadcast_to_queue(department_id: int) -> None:
    broadcast(queue_topic(department_id), EVERY_QUEUE)


def queue_topics(user: User) -> list[str]:
    if user.is_operator:
        return [EVERY_QUEUE]
    return [queue_topic(pk) for pk in Department.objects.visible_to(user).values_list("pk", flat=True)]
