from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobdeck.text.amounts import say_memory, say_money, say_part
from portal.text import quantities
from portal.text.durations import parse_duration, say_duration
from portal.text.quantities import GIB, MIB, parse_cpu, parse_memory


@pytest.mark.parametrize(
    ("text", "millicores"), [("2", 2000), ("0.5", 500), (".25", 250), ("250m", 250), (" 1 ", 1000)]
)
def test_cpu_is_cores_or_millicores(text, millicores):
    assert parse_cpu(text) == millicores


@pytest.mark.parametrize("text", ["", "-1", "two", "1,5", "0.0001", "2Gi", "1e99", "nan", "٣"])
def test_other_cpu_is_refused(text):
    with pytest.raises(ValueError):
        parse_cpu(text)


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("64Mi", 64 * MIB),
        ("1.5Gi", 3 * GIB // 2),
        ("8 GiB", 8 * GIB),
        ("8gi", 8 * GIB),
        ("2G", 2 * 10**9),
        ("1e9", 10**9),
    ],
)
def test_memory_takes_kubernetes_units(text, size):
    assert parse_memory(text) == size


@pytest.mark.parametrize(("text", "hint"), [("8GB", "8Gi"), ("512m", "512Mi"), ("4g", "4Gi"), ("64", "64Mi or 64Gi")])
def test_doubtful_memory_is_refused_with_its_likely_meaning(text, hint):
    with pytest.raises(ValueError, match=hint):
        parse_memory(text)


@given(st.integers(0, quantities.MAX_MILLICORES), st.integers(MIB, quantities.MAX_BYTES))
def test_a_written_amount_reads_back_exactly(millicores, size):
    assert parse_cpu(quantities.cpu_quantity(millicores)) == millicores
    assert parse_memory(quantities.memory_quantity(size)) == size


@pytest.mark.parametrize(
    ("whole", "said"), [("1200", ["0.00", "< 0.01", "0.50"]), ("0.6", ["0.0000", "0.0004", "0.5000"])]
)
def test_the_parts_of_a_cost_have_the_same_places(whole, said):
    assert [say_part(Decimal(part), Decimal(whole)) for part in ("0", "0.0004", "0.5")] == said


@pytest.mark.parametrize(("amount", "said"), [("0.125", "0.13"), ("1.005", "1.01"), ("2.675", "2.68")])
def test_half_a_cent_goes_up_wherever_it_is_shown(amount, said):
    assert {say_part(Decimal(amount), Decimal(10)), say_money(Decimal(amount)), say_money(float(amount))} == {said}


def test_amounts_are_said_in_the_nearest_unit():
    assert [say_memory(size) for size in (0, 512 * MIB, 1536 * GIB)] == ["0", "512 MiB", "1.5 TiB"]
    assert [say_duration(seconds) for seconds in (0.4, 200, 3605, 90_000)] == ["0 s", "3 min 20 s", "1 h", "1 d 1 h"]


@pytest.mark.parametrize(("text", "seconds"), [("90", 90), ("1h30m", 5400), ("1.5H", 5400), ("2 days", 172_800)])
def test_durations_take_units(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "0", "-5", "1:30", "1h30", "5 fortnights", "9999d", "500ms"])
def test_unclear_durations_are_refused(text):
    with pytest.raises(ValueError):
        parse_duration(text)
