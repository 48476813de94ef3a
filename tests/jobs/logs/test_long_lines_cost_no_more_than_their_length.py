import pytest
from asgiref.sync import async_to_sync
from django.db import connection
from django.test.utils import CaptureQueriesContext

from jobs.logs import store
from tests.helpers import api_of, log_of

LINES = [f"{number} {'x' * 600_000}" for number in range(40)]


@pytest.fixture
def unpacked(monkeypatch):
    """The number of lines in each chunk that was unpacked."""
    counts, unpack = [], store._unpack
    monkeypatch.setattr(store, "_unpack", lambda data: counts.append(len(lines := unpack(data))) or lines)
    return counts


@pytest.mark.parametrize("stored_together", [2**19, 2**30], ids=["now", "by an earlier release"])
def test_a_download_reads_each_line_once(developer, job, write, unpacked, monkeypatch, stored_together):
    with monkeypatch.context() as patch:
        patch.setattr(store, "PAGE_CHARACTERS", stored_together)
        write(0, LINES)
    response = api_of(developer).get(f"/api/v1/jobs/{job.pk}/log/download/?raw=1")

    async def content():
        return b"".join([part async for part in response.streaming_content])

    with CaptureQueriesContext(connection) as queries:
        assert async_to_sync(content)().decode().splitlines() == LINES
    assert sum(unpacked) == len(LINES) and len(queries) <= 2


def test_paging_unpacks_each_line_once(job, write, unpacked):
    write(0, LINES)
    assert log_of(job) == LINES
    assert sum(unpacked) == len(LINES)


def test_the_last_lines_are_the_last_behind_long_ones(job, write):
    write(0, [*LINES[:3], "KeyError: 'x'"])
    assert store.last_lines(job.attempts.get().pk, None, 200)[-1][1] == "KeyError: 'x'"
