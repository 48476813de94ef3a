from decimal import Decimal

import pytest

from portal.text.money import parse_amount
from portal.text.quantities import GIB
from quotas.accounting.tariff import Tariff
from quotas.engine.resources import total, typed_gpus

BASE = {"cpu": "0.5", "memory": "0.25"}


def gpus(**counts):
    return total({"gpu": count, **typed_gpus(name.replace("_", "-"), count)} for name, count in counts.items())


@pytest.mark.parametrize(
    ("rates", "demand", "price"),
    [
        ({}, {"cpu": 3000, "memory": 2 * GIB, "gpu": 0, "pods": 4, "example.com/efa": 1}, 2),
        ({"gpu": "1"}, gpus(T4=2), 2),
        ({"gpu": "1", "gpu:A100": "10", "gpu:A100-80G": "100"}, gpus(T4=1, A100_40G=2, A100_80G=3), 321),
        ({"gpu:A100": "10"}, gpus(A100_80G=3), 30),
        ({"gpu:A100": "10"}, gpus(A100=1, T4=1), None),
        ({"google.com/tpu": "4"}, {"google.com/tpu": 2}, 8),
    ],
)
def test_rates_charge_each_gpu_once_and_never_guess_one(rates, demand, price):
    assert Tariff(BASE | rates, Decimal(9)).price(demand, Decimal(1000)) == price


@pytest.mark.parametrize("text", ["1500", "1,500", "1500.00", " 1,500.0 "])
def test_amounts_read_as_people_write_them(text):
    assert parse_amount(text, places=2) == 1500


@pytest.mark.parametrize(
    "text", ["1,5", "1,250", "0,500", "1.500,00", "$5", "-1", "NaN", "1e9", "", ".", "0.0000001", "9" * 13]
)
def test_an_unclear_amount_is_refused(text):
    with pytest.raises(ValueError, match=r"amount|two ways|decimal places|limit"):
        parse_amount(text)
