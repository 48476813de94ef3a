from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobdeck.errors import InputError
from portal.text.cron import Cron

NOW = datetime(2031, 1, 30, 12, tzinfo=UTC)


def times(line, zone, start, count):
    cron = Cron.parse(line, zone, start)
    return [cron.say(each)[4:] for each in islice(cron.times_after(start), count)]


@pytest.mark.parametrize(
    ("typed", "words", "first"),
    [
        ("0 2 * * *", "At 02:00 every day", "2031-01-31 02:00 UTC"),
        ("  '0\t2\xa0* *  *' \n", "At 02:00 every day", "2031-01-31 02:00 UTC"),
        ("0 2 ? * mon", "At 02:00 on Monday", "2031-02-03 02:00 UTC"),
        ("@Daily", "At 00:00 every day", "2031-01-31 00:00 UTC"),
        ("@weekly", "At 00:00 on Sunday", "2031-02-02 00:00 UTC"),
        ("0 0 29 2 *", "At 00:00 on February 29", "2032-02-29 00:00 UTC"),
    ],
)
def test_a_line_is_read_as_people_type_it(typed, words, first):
    assert (Cron.parse(typed, "", NOW).in_words, times(typed, "", NOW, 1)) == (words, [first])


@pytest.mark.parametrize(
    ("line", "zone", "said"),
    [
        ("", "UTC", "Give a cron line"),
        ("0 0 * * * *", "UTC", "six fields"),
        ("0 2 * *", "UTC", "This has 4"),
        ("@reboot", "UTC", "@daily"),
        ("0 24 * * *", "UTC", "The hour field is wrong. It takes 0 to 23"),
        ("0 0 30 2 *", "UTC", "on a day that the month has"),
        ("0 0 */31 2 MON#2", "UTC", "never run"),
        ("0 9 * * MON–FRI", "UTC", "long dash"),
        ("TZ=UTC 0 2 * * *", "UTC", "beside the line"),
        ("0," * 200 + "0 * * * *", "UTC", "at most 200"),
        ("@daily", "berlin", "Did you mean Europe/Berlin?"),
        ("@daily", "../../etc/passwd", "no such time zone"),
        ("@daily", "local", "cannot know your local time zone"),
    ],
)
def test_what_is_unclear_or_would_never_run_is_refused(line, zone, said):
    with pytest.raises(InputError) as refusal:
        Cron.parse(line, zone, NOW)
    assert said in str(refusal.value)


def test_a_time_that_the_clocks_leave_out_or_repeat_comes_once():
    spring, autumn = datetime(2031, 3, 29, 12, tzinfo=UTC), datetime(2031, 10, 25, 23, tzinfo=UTC)
    assert times("30 2 * * *", "europe/berlin", spring, 2) == ["2031-03-30 03:00 CEST", "2031-03-31 02:30 CEST"]
    assert times("30 2 * * *", "Europe/Berlin", autumn, 2) == ["2031-10-26 02:30 CEST", "2031-10-27 02:30 CET"]
    assert times("30 2 * * *", "Europe/Berlin", autumn + timedelta(minutes=130), 1) == ["2031-10-27 02:30 CET"]
    assert times("0 * * * *", "Europe/Berlin", autumn, 2) == ["2031-10-26 02:00 CEST", "2031-10-26 02:00 CET"]


@given(
    st.sampled_from(["30 2 * * *", "0,30 0-3 * * *", "*/20 * * * *", "0 * * * *", "*/30 2 * * *", "0 0 * * *"]),
    st.sampled_from(
        [
            *(("Europe/Berlin", day) for day in ((3, 29), (10, 25))),
            *(("America/Santiago", day) for day in ((4, 5), (9, 6))),  # at midnight
        ]
    ),
    st.integers(0, 3 * 86400),
)
def test_the_times_are_the_same_from_wherever_one_looks(line, change, seconds):
    cron, start = Cron(line, change[0]), datetime(2031, *change[1], tzinfo=UTC)
    now = start + timedelta(seconds=seconds)
    every = list(takewhile(lambda each: each < start + timedelta(days=6), cron.times_after(start)))
    assert next(cron.times_after(now)) == min(each for each in every if each > now)
    assert cron.latest(start, now) == max([start, *(each for each in every if each <= now)])


_TERM = st.sampled_from(["*", "?", "0", "1", "5", "7", "31", "L", "LW", "5L", "FRI", "FEB", "1#2", "1-5", "-", ""])
_FIELD = st.builds(str.join, st.sampled_from([",", "/", "-"]), st.lists(_TERM, min_size=1, max_size=2))


@given(st.integers(0, 4), _FIELD)
def test_any_field_is_said_in_words_or_refused(place, field):
    fields = ["0", "0", "*", "*", "*"]
    fields[place] = field
    try:
        assert Cron.parse(" ".join(fields), "UTC", NOW).in_words
    except InputError as error:
        assert error.problems[0].field == "cron_expression"
