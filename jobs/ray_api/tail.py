"""The socket behind `ray job logs --follow`, which `ray job submit` opens too. The client prints every frame."""

import asyncio
import contextlib
from typing import Any

from django.conf import settings

from jobs.broadcast_topics import job_topic, log_topic
from jobs.models import Job
from jobs.ray_api import actions, details, exit_status, output
from portal.core.files.storages import StoreError
from portal.core.models import User
from portal.core.sockets.consumers import NothingMore, TopicConsumer
from portal.core.sockets.fanout import Answer, Fanout, Question

FRAME_CHARACTERS = 2**19  # the client drops a socket whose frame exceeds 4 MiB


class TailSocket(TopicConsumer):
    """It closes once the job has ended and its whole log is sent."""

    job: Job | None = None

    def check(self, user: User) -> None:
        name = self.job.pk if self.job else self.scope["url_route"]["kwargs"]["name"]  # a submission id can be reused
        self.job = actions.find(name, user)

    def topics(self, user: User) -> list[str]:
        assert self.job
        submission = actions.own_submission(self.job, user)
        self._job_id, self._is_waiter = self.job.pk, bool(submission and exit_status.claim(submission))
        self._place, self._attempt_id, self._why_waiting = (1, 0), 0, ""
        self.is_slow = self.job.is_final or self.job.attempt_count > 1
        # Whoever has just submitted the job sees nothing else of Jobdeck.
        greeting = [details.say_page(self.job, self._portal_url()), *self.job.warnings] if self._is_waiter else []
        self._greeting = "".join(map(output.note, greeting))
        return [job_topic(self.job.pk)]

    def _portal_url(self) -> str:
        host = dict(self.scope["headers"]).get(b"host", b"").decode("latin-1")
        return settings.PUBLIC_URL or f"{'https' if self.scope.get('scheme') == 'wss' else 'http'}://{host}"

    def question(self) -> Question:
        return output.read_on, self._job_id, *self._place

    async def _serve(self, topics: list[str]) -> None:
        lease = asyncio.create_task(exit_status.hold(self._job_id)) if self._is_waiter else None
        try:
            async with contextlib.AsyncExitStack() as self._listening:
                await super()._serve(topics)
        finally:
            if lease:
                lease.cancel()
                await asyncio.wait([lease])
                await exit_status.shorten(self._job_id)

    async def _send_next(self, fanout: Fanout) -> bool:
        try:
            return await super()._send_next(fanout)
        except StoreError as error:
            await self.send(output.note(f"The log cannot be read. {error}"))
            raise NothingMore from None

    async def send_answer(self, answer: Answer) -> None:
        message = answer.message
        text = self._with_notes(message)
        for start in range(0, len(text), FRAME_CHARACTERS):
            await self.send(text[start : start + FRAME_CHARACTERS])
        self._place = message["place"]
        if message["attempt_id"] != self._attempt_id:
            self._attempt_id = message["attempt_id"]
            await self._listening.enter_async_context(
                Fanout.current().listening([log_topic(self._attempt_id)], self._hear)
            )
            self._wake.set()  # for the lines that came before it listened
        if message["final_state"]:
            if self._is_waiter and message["final_state"] == Job.State.CANCELLED:
                await asyncio.sleep(exit_status.LINGER_SECONDS)
            raise NothingMore

    def _with_notes(self, message: dict[str, Any]) -> str:
        text, self._greeting = self._greeting + message["text"], ""
        if self._is_waiter and message["why_waiting"] not in ("", self._why_waiting):
            self._why_waiting = message["why_waiting"]
            text += output.note(self._why_waiting)
        return str(text)
