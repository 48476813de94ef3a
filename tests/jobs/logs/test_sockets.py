import asyncio
import functools
import threading

import pytest
from asgiref.sync import async_to_sync, sync_to_async
from channels.testing import WebsocketCommunicator

from jobs import job_sets, tasks
from jobs.broadcast_topics import job_topic
from jobs.logs import store
from jobs.models import Event, Pod
from portal.asgi import application
from portal.core.auth import tokens
from portal.core.broadcasts import broadcast
from portal.core.files.folder import Folder
from portal.core.sockets import consumers
from quotas.departments import actions
from tests.helpers import browser_of, finish, submit
from tests.services.file_store import break_folder

pytestmark = pytest.mark.usefixtures("transactional_db")


@pytest.fixture(autouse=True)
def only_broadcasts_wake_a_socket(monkeypatch):
    monkeypatch.setattr(consumers, "HEARTBEAT_SECONDS", 600)


def in_event_loop(test):
    return functools.wraps(test)(lambda **fixtures: async_to_sync(test)(**fixtures))


@sync_to_async
def bearer(user):
    return [(b"authorization", f"Bearer {tokens.create_token(actor=user, name='test', lifetime=None)}".encode())]


async def connect(path, headers):
    socket = WebsocketCommunicator(application, path, headers)
    return socket if (await socket.connect(10))[0] else None


async def texts(socket):
    return [line["text"] for line in (await socket.receive_json_from(10))["lines"]]


@in_event_loop
async def test_a_reconnect_goes_on_from_the_cursor(developer, job, write):
    await sync_to_async(write)(0, ["one"])
    socket = await connect(f"/ws/jobs/{job.pk}/log/", await bearer(developer))
    assert await texts(socket) == ["one"]
    await sync_to_async(write)(0, ["two"])
    assert await texts(socket) == ["two"]
    await socket.disconnect()

    await sync_to_async(write)(1, ["three"])
    socket = await connect(f"/ws/jobs/{job.pk}/log/?after=2", await bearer(developer))
    assert await texts(socket) == ["three"]
    await socket.disconnect()


@in_event_loop
async def test_a_jobs_page_hears_how_a_pod_has_changed(developer, job, pod_log):
    pod = (await sync_to_async(pod_log)(0)).pod_id
    socket = await connect(f"/ws/jobs/{job.pk}/", await bearer(developer))
    await socket.receive_json_from(10)
    await Pod.objects.filter(pk=pod).aupdate(phase="failed", reason="Error", exit_code=3)
    await sync_to_async(broadcast)(job_topic(job.pk))
    assert await socket.receive_json_from(10) == {"badges": {f"pod-{pod}-state": ["failed", "Exit 3"]}}
    await socket.disconnect()


@in_event_loop
async def test_in_a_crowd_a_page_sits_out_heartbeats_but_not_news_and_a_log_never_does(developer, job, monkeypatch):
    monkeypatch.setattr(consumers, "HEARTBEAT_SECONDS", 0.01)
    monkeypatch.setattr(consumers, "CROWD", 0)
    headers = await bearer(developer)
    page, log = [await connect(f"/ws/jobs/{job.pk}/{end}", headers) for end in ("", "log/")]
    assert await page.receive_json_from(10) == {"badges": {}}
    async with asyncio.timeout(30):
        while await page.receive_json_from(10) is not None:  # the broadcast for the new token may come late
            pass
    assert [await texts(log) for _ in range(3)] == [[], [], []]
    await sync_to_async(broadcast)(job_topic(job.pk))
    async with asyncio.timeout(30):
        while not (message := await page.receive_json_from(10)):
            pass
    assert message == {"badges": {}}
    await page.disconnect()
    await log.disconnect()


@in_event_loop
async def test_outsiders_and_strangers_are_turned_away(developer, outsider, job):
    for path in [f"/ws/jobs/{job.pk}/", f"/ws/jobs/{job.pk}/log/"]:
        assert await connect(path, await bearer(outsider)) is None
    assert await connect("/ws/queues/", []) is None
    assert await connect("/ws/nothing/", await bearer(developer)) is None


@in_event_loop
async def test_a_sets_events_are_for_its_queue_and_go_on_from_the_cursor(developer, outsider):
    first, second = [await sync_to_async(submit)(developer, job_set="nightly") for _ in range(2)]
    path = f"/ws/job-sets/{first.job_set_id}/events/?after=1"
    assert await connect(path, await bearer(outsider)) is None
    socket = await connect(path, await bearer(developer))
    assert [(each["number"], each["job"]) for each in (await socket.receive_json_from(10))["events"]] == [
        (2, second.pk)
    ]
    await socket.disconnect()


@in_event_loop
async def test_a_session_counts_only_from_the_portals_own_pages(developer):
    session = (await sync_to_async(browser_of)(developer)).cookies["jobdeck_session"].value
    headers = [(b"cookie", f"jobdeck_session={session}".encode()), (b"host", b"localhost:8000")]
    assert await connect("/ws/queues/", [*headers, (b"origin", b"http://localhost:9000")]) is None
    socket = await connect("/ws/queues/", [*headers, (b"origin", b"http://localhost:8000")])
    assert await socket.receive_json_from(10) == {}
    await socket.disconnect()


@in_event_loop
async def test_a_socket_closes_when_the_membership_goes(developer, research, operator, job):
    socket = await connect(f"/ws/jobs/{job.pk}/log/", await bearer(developer))
    assert await texts(socket) == []
    await sync_to_async(actions.change_department)(research, members={}, actor=operator)
    assert await socket.receive_output(10) == {"type": "websocket.close", "code": consumers.CLOSE_NOT_FOUND}
    await socket.disconnect()


@in_event_loop
async def test_access_that_went_without_a_broadcast_is_noticed_in_time(developer, job, write, monkeypatch):
    monkeypatch.setattr(consumers, "CHECK_SECONDS", 0)
    socket = await connect(f"/ws/jobs/{job.pk}/log/", await bearer(developer))
    assert await texts(socket) == []
    await developer.memberships.all().adelete()
    await sync_to_async(write)(0, ["secret"])
    assert await socket.receive_output(10) == {"type": "websocket.close", "code": consumers.CLOSE_NOT_FOUND}
    await socket.disconnect()


@in_event_loop
async def test_viewers_of_one_log_share_each_read(developer, job, write, monkeypatch):
    headers, reads, open_view = await bearer(developer), [], store.open_view
    viewers = [await connect(f"/ws/jobs/{job.pk}/log/", headers) for _ in range(50)]
    monkeypatch.setattr(store, "open_view", lambda *source: reads.append(source) or open_view(*source))
    await sync_to_async(write)(0, ["one"])
    for viewer in viewers:
        while await texts(viewer) != ["one"]:
            pass
        await viewer.disconnect()
    assert 0 < len(reads) < len(viewers) / 2


@in_event_loop
async def test_a_user_has_only_so_many_sockets(developer, settings):
    settings.MAX_SOCKETS, headers = 1, await bearer(developer)
    first, second = await connect("/ws/queues/", headers), await connect("/ws/queues/", headers)
    assert (await second.receive_output(10))["code"] == consumers.CLOSE_TOO_MANY
    for socket in (second, first):
        await socket.disconnect()
    third = await connect("/ws/queues/", headers)
    assert await third.receive_json_from(10) == {}
    await third.disconnect()


@in_event_loop
async def test_a_sets_events_come_once_after_its_oldest_were_removed(developer):
    jobs = [await sync_to_async(submit)(developer, job_set="nightly") for _ in range(4)]
    await sync_to_async(lambda: job_sets.events_after(jobs[0].job_set, 0, 10))()
    await Event.objects.filter(attempt__job__in=jobs[:2]).adelete()
    socket = await connect(f"/ws/job-sets/{jobs[0].job_set_id}/events/?limit=1", await bearer(developer))
    assert [(await socket.receive_json_from(10))["events"][0]["number"] for _ in range(2)] == [3, 4]
    await socket.disconnect()


@pytest.fixture
def moved(job, write, in_folder):
    write(0, ["one"])
    finish(job)
    tasks.move_logs()


@in_event_loop
async def test_a_viewer_hears_that_the_file_store_is_broken_and_gets_its_lines_later(developer, job, moved):
    mend = break_folder()
    socket = await connect(f"/ws/jobs/{job.pk}/log/", await bearer(developer))
    message = await socket.receive_json_from(10)
    assert "The file store" in message["trouble"] and not (message["is_complete"] or message["more"])
    mend()
    await sync_to_async(broadcast)(job_topic(job.pk))
    assert await texts(socket) == ["one"]
    await socket.disconnect()


@in_event_loop
async def test_a_file_store_that_hangs_holds_up_no_other_socket(developer, job, moved, monkeypatch):
    asked, may_answer, get = threading.Event(), threading.Event(), Folder.get
    monkeypatch.setattr(Folder, "get", lambda *call: (asked.set(), may_answer.wait(30), get(*call))[-1])
    headers = await bearer(developer)
    stuck = await connect(f"/ws/jobs/{job.pk}/log/", headers)
    await asyncio.to_thread(asked.wait, 10)
    other = await connect(f"/ws/jobs/{job.pk}/", headers)
    assert "badges" in await other.receive_json_from(10)
    may_answer.set()
    assert await texts(stuck) == ["one"]
    await asyncio.gather(stuck.disconnect(), other.disconnect())
