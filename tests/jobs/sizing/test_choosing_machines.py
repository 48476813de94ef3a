from decimal import Decimal

import pytest

from jobs.sizing.arvados_catalogue import read_arvados
from jobs.sizing.cheapest_fit import fitting, say_nothing_fits
from jobs.sizing.csv_catalogue import shipped
from jobs.sizing.hardware import Policy
from jobs.spec.model import Shape
from portal.text import yaml
from portal.text.quantities import GIB, MIB

REQUEST = 987_654_321 + 123_456_789
SMALL = "a 1.1 1 2 0, b 2.2 2 4 0, c 4.4 4 8 1"
EIGHT = "a 1.0 2 2 1, b 1.1 1 2 16, c 2.0 2 4 2, d 2.2 2 4 4, e 2.4 4 8 4, f 2.6 4 8 16, g 3.0 8 8 16, h 3.4 8 8 64"


def menu(text):
    """Each type is: name, price, GB of RAM, vCPUs, GiB of scratch, and perhaps "spot"."""
    entries = {
        name: {
            "Price": price,
            "RAM": f"{ram}GB",
            "VCPUs": cpus,
            "IncludedScratch": f"{scratch}GiB",
            "Preemptible": bool(spot),
        }
        for name, price, ram, cpus, scratch, *spot in map(str.split, filter(None, text.split(",")))
    }
    return read_arvados(yaml.dump({"InstanceTypes": entries}))[0]


def overhead(buffers):
    return 256 * MIB + 220 * MIB + int(buffers * 2 * 64 * MIB * 1.1)


@pytest.mark.parametrize(
    ("types", "change", "expected"),
    [
        ("", {}, ""),
        (SMALL, {"cpu": 20_000, "memory": 1_234_567_890, "scratch": 0}, ""),
        (SMALL, {"cpu": 1000, "memory": 12_345}, ""),
        ("a 1.1 1 2 2, b 2.2 2 4 2, c 2.2 4 4 2, d 4.4 4 8 2", {"memory": REQUEST + overhead(1)}, "cb"),
        ("a 1.1 1 2 1, b 2.2 2 4 1, c 3.3 4 4 2, d 4.4 4 8 2", {"memory": REQUEST + overhead(1)}, "c"),
        (EIGHT, {"ratio": "1.5"}, "cdefg"),
        ("a 2.2 4 4 2, b 3.3 8 4 2, c 4.4 12 8 2", {"memory": REQUEST + overhead(16)}, "b"),
        ("a 1.1 1 2 2 spot, b 2.2 2 4 2, c 2.2 2 4 2 spot, d 4.4 4 8 2 spot", {"market": "spot"}, "c"),
    ],
    ids=[f"case {number}" for number in range(1, 9)],
)
def test_arvados_cases_give_their_lists(types, change, expected):
    need = Shape(**{"cpu": 2000, "memory": REQUEST, "scratch": 2 * GIB} | change)
    chosen = fitting(menu(types), need, change.get("market", ""), Policy(price_ratio=change.get("ratio", 1)))
    assert "".join(each.name for each in chosen) == expected


def test_the_margin_widens_the_list():
    chosen = fitting(menu(EIGHT), Shape(cpu=4000), "", Policy(price_ratio=1, price_margin=Decimal("0.4")))
    assert [each.name for each in chosen] == ["c", "d", "e"]


def test_a_cpu_job_takes_no_accelerator_burstable_or_arm_machine():
    chosen = fitting(shipped("aws"), Shape(cpu=2000, memory=GIB), "", Policy(price_ratio=100))
    assert len(chosen) > 100
    assert not [
        each for each in chosen if each.gpu or each.extended or each.name[:2] == "t3" or each.architecture == "arm64"
    ]


def test_a_gpu_job_gets_its_type_and_an_unpriced_machine_only_as_a_last_resort():
    need = Shape(cpu=4000, memory=8 * GIB, gpu=1, accelerator="L4")
    assert [each.name for each in fitting(shipped(), need, "", Policy())] == ["g6.xlarge", "g6.2xlarge"]
    [only] = fitting(shipped("gcp"), need, "", Policy())
    assert (only.name, only.price) == ("g2-standard-4", None)


def test_when_nothing_fits_the_nearest_is_named():
    words = say_nothing_fits(menu(SMALL), Shape(cpu=20_000), "", Policy())
    assert words == "No instance type fits. The nearest is c (8 CPU, 3.7 GiB), which fails on CPU."
    assert "no instance type to choose from" in say_nothing_fits([], Shape(), "", Policy())
