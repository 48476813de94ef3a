import threading

import pytest
from kombu import Connection

from portal.core.workers import broker


@pytest.fixture
def queue():
    with Connection("memory://", transport=broker.Transport) as connection, connection.SimpleQueue("test") as queue:
        yield queue


def test_a_message_wakes_a_consumer_that_waits_without_a_limit(queue, monkeypatch):
    wait = broker._sent.wait

    def send_once_it_waits(timeout):
        threading.Thread(target=queue.put, args=["hello"]).start()
        return wait(timeout)

    monkeypatch.setattr(broker._sent, "wait", send_once_it_waits)
    assert queue.get().payload == "hello"


def test_an_empty_queue_times_out(queue):
    with pytest.raises(queue.Empty):
        queue.get(timeout=0.01)
