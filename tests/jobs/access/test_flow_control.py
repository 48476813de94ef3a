import asyncio

import pytest

from jobs.access.flow_control import WINDOW_BYTES, Windowed
from jobs.backends.streams import PIECE_BYTES, STDOUT, first_of


def joined():
    """Two ends, and every message that the first has put on the wire."""
    forth, back, sent = asyncio.Queue(), asyncio.Queue(), []

    async def send(message):
        sent.append(message)
        await forth.put(message)

    return Windowed(send, back.get), Windowed(back.put, forth.get), sent


def test_a_sender_stops_a_window_ahead_of_a_reader_who_stalls_and_then_loses_nothing():
    data = bytes(range(256)) * (5 * WINDOW_BYTES // 256)

    async def stall_then_read(reader, sent):
        for _ in range(1000):
            await asyncio.sleep(0)
        assert WINDOW_BYTES <= sum(map(len, sent)) <= WINDOW_BYTES + PIECE_BYTES + 1
        received = b""
        while len(received) < len(data):
            received += (await reader.receive())[1]
        return received

    async def main():
        writer, reader, sent = joined()
        sending = asyncio.create_task(writer.send(STDOUT, data))
        received = await first_of(stall_then_read(reader, sent), writer.keep_reading(), reader.keep_reading())
        await sending
        return received

    assert asyncio.run(main()) == data


@pytest.mark.parametrize("message", [b"\0", b"\0" * 2**16, b""])
def test_an_end_that_ignores_the_window_is_cut_off(message):
    async def flood():
        return message

    with pytest.raises(ConnectionError):
        asyncio.run(Windowed(None, flood).keep_reading())
