from decimal import Decimal

import pytest

from jobdeck.errors import InputError
from jobs.sizing.catalogue import InstanceType
from jobs.sizing.catalogue_files import read_catalogue
from jobs.sizing.csv_catalogue import shipped, write_csv
from portal.text.quantities import GIB

TWO = [
    InstanceType("small", 2000, 15 * GIB // 2, price=Decimal("0.096")),
    InstanceType("big", 96_000, 1152 * GIB, 8, "A100-40G", price=Decimal("1.204")),
]
ARVADOS = """
Clusters:
  zzzzz:
    Containers: {PreemptiblePriceFactor: 0}
    InstanceTypes:
      m5large: {ProviderType: m5.large, VCPUs: 2, RAM: 8GiB, IncludedScratch: 4GB, AddedScratch: 1GB, Price: 0.096}
      m5large_spot: {ProviderType: m5.large, VCPUs: 2, RAM: 8GiB, Price: 0.04, Preemptible: true}
      gpu: {VCPUs: 4, RAM: 16GB, Price: 0.5, GPU: {Stack: cuda, DeviceCount: 1}}
"""


@pytest.mark.parametrize(
    "text",
    [
        "name,cpu,memory_gib,gpu,accelerator,price\nsmall,2,7.5,,,0.096\nbig,96,1152,8,A100-40G,1.204\n",
        "Our machines\r\n\r\nInstance Type;vCPUs;Memory (GiB);GPUs;GPU type;Price\r\n"
        "small;2;7,5;0;;0,096\r\n;;;;;\r\nbig;96;1.152;8;a100-40gb;1,204 €",
        "PRICE\tNAME\tCPU\tRAM\tGPU\tACCELERATOR\n"
        "$0.096\t small \t2.0\t7.5 GiB\tn/a\t-\n1.204\tbig\t96\t1,152\t8\tNVIDIA A100 40GB\n",
    ],
)
def test_a_csv_reads_the_same_however_it_was_saved(text):
    assert read_catalogue(text) == (TWO, [])


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ('a,2,"1,152"', "line 2: memory_gib: It is unclear"),
        ("a,2,8GB", "Did you mean 8Gi?"),
        ("a,2,7,5", "more cells than the heading"),
        ("a,,8", "line 2: The row has no cpu"),
        ("a,2,8\nA,4,8", "line 3: A is listed twice"),
        ("=cmd(),2,8", "line 2: name"),
        ("a,2,NaN", "“NaN” is not a number"),
        ("a,2,8\nTotal,2,8", "line 3: This looks like a row of totals"),
        ("", "no rows"),
    ],
)
def test_a_doubtful_row_is_refused_by_line(rows, words):
    with pytest.raises(InputError) as refusal:
        read_catalogue(f"name,cpu,memory\n{rows}")
    assert words in str(refusal.value)


def test_arvados_twins_become_one_type_with_two_prices():
    (large, gpu), warnings = read_catalogue(ARVADOS)
    assert large == InstanceType(
        "m5.large", 2000, 8 * GIB, scratch=5 * 10**9, price=Decimal("0.096"), spot_price=Decimal("0.04")
    )
    assert (gpu.memory, gpu.gpu, gpu.market) == (16 * 10**9, 1, "on_demand")
    assert "which GPU gpu has" in warnings[0]


def test_writing_and_reading_changes_nothing():
    types = [*(each for each in shipped() if each.name != "m5.large"), *read_catalogue(ARVADOS)[0]]
    assert read_catalogue(write_csv(types)) == (types, [])


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("m5.2xlarge", (8, 32, 0, "")),
        ("g4dn.12xlarge", (48, 192, 4, "T4")),
        ("g5.xlarge", (4, 16, 1, "A10G")),
        ("g6.24xlarge", (96, 384, 4, "L4")),
        ("p4de.24xlarge", (96, 1152, 8, "A100-80G")),
        ("m8in.48xlarge", (192, 768, 0, "")),
        ("g2-standard-16", (16, 64, 1, "L4")),
        ("g2-standard-48-nvidia-l4-4", (48, 192, 4, "L4")),
        ("n1-standard-8-nvidia-t4-16gb-1", (8, 30, 1, "T4")),
        ("n1-standard-8-nvidia-tesla-t4-4", (8, 30, 4, "T4")),
        ("n1-standard-32-nvidia-v100-16gb-4", (32, 120, 4, "V100")),
        ("a2-ultragpu-1g-nvidia-a100-80gb-1", (12, 170, 1, "A100-80G")),
    ],
)
def test_the_shipped_catalogue_knows_common_types(name, shape):
    found = shipped().find(name)
    assert (found.cpu / 1000, found.memory / GIB, found.gpu, found.accelerator) == shape


def test_what_is_not_known_is_not_guessed():
    assert shipped().find("n1-standard-8").price and shipped().find("n1-standard-8-nvidia-t4-16gb-1").price is None
    assert shipped().find("g2-standard-48-nvidia-l4-1") is None
