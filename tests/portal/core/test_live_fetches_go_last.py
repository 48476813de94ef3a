import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection
from django.http import HttpResponse

from portal.core.web import live_fetches
from portal.core.web.live_fetches import OneAtATime, OthersFirst
from tests.helpers import wait_for

LIVE = {"Jobdeck-Live": "1"}


def test_only_the_fetches_of_one_address_wait_for_each_other():
    async def play():
        begun, may_end = [], asyncio.Event()

        async def page(scope, receive, send):
            begun.append(scope["name"])
            await may_end.wait()

        def ask(name, path, query=b"", headers=((b"jobdeck-live", b"1"),)):
            scope = {"name": name, "path": path, "query_string": query, "headers": headers}
            return asyncio.create_task(application(scope, None, None))

        application = OneAtATime(page)
        tasks = [ask("first", "/a/"), ask("second", "/a/"), ask("click", "/a/", headers=())]
        tasks += [ask("other page", "/b/"), ask("other filter", "/a/", b"state=failed")]
        await asyncio.sleep(0)
        assert begun == ["first", "click", "other page", "other filter"]
        may_end.set()
        await asyncio.gather(*tasks)
        assert begun[-1] == "second" and not application._locks

    asyncio.run(play())


@pytest.fixture
def beside_a_click(transactional_db, rf):
    """Starts a fetch while another request is being answered. Gives the order of their ends, and what ends that one."""
    ended, has_begun, may_end = [], threading.Event(), threading.Event()

    def view(request):
        if request.path == "/click/":
            has_begun.set()
            may_end.wait(60)
        else:
            connection.cursor().execute("SELECT 1")
            connection.close()
        ended.append(request.path)
        return HttpResponse()

    def start():
        pool.submit(middleware, rf.get("/click/"))
        has_begun.wait(60)
        return pool.submit(middleware, rf.get("/fetch/", headers=LIVE)), middleware, ended, may_end

    middleware = OthersFirst(view)
    with ThreadPoolExecutor(2) as pool:
        yield start
        may_end.set()


def test_a_fetch_waits_for_a_click(beside_a_click, monkeypatch):
    monkeypatch.setattr(live_fetches, "LONGEST_WAIT_SECONDS", 60)
    fetch, middleware, ended, may_end = beside_a_click()
    wait_for(lambda: middleware._changed._waiters or fetch.done())
    may_end.set()
    fetch.result(60)
    assert ended == ["/click/", "/fetch/"]


def test_but_not_for_ever(beside_a_click):
    fetch, _, ended, _ = beside_a_click()
    fetch.result(30)
    assert ended == ["/fetch/"]
