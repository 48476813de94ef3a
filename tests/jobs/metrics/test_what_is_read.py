import ast
import math
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from jobdeck.errors import InputError
from jobs.logs.parser import LogParser
from jobs.metrics import bars
from jobs.metrics.reader import MOST_NAMES, MetricReader
from jobs.models.log import Cursor
from jobs.models.metrics import ReaderState
from tests.helpers import ROOT, from_file, job_file
from tests.jobs.metrics.conftest import stamped
from tests.jobs.metrics.corpus import output_of

STATE = TypeAdapter(ReaderState)


def read(output, names=()):
    """By name, the step and value of each point. The reader's state is stored and loaded after every line."""
    parser, state, found = LogParser(Cursor()), ReaderState(), {}
    lines = parser.feed(stamped(output if isinstance(output, bytes) else output.encode())) + parser.give_up()
    for line in [*lines, None]:
        reader = MetricReader(STATE.validate_json(STATE.dump_json(state)), names)
        reader.read(line.time, line.text, line.is_drawing) if line else reader.close()
        state = reader.state
        for name, points in reader.points.items():
            found.setdefault(name, []).extend(zip(points[::3], points[2::3], strict=True))
    return found


@pytest.mark.parametrize("version", [4, 5])
def test_hugging_faces_values_get_the_steps_that_the_trainer_itself_records(version):
    output = output_of(f"hugging_face_{version}")
    trainers = ast.literal_eval(re.search(rb"It logged (.*)", output)[1].decode())
    found = read(output)
    assert found["loss"] == [(step, pytest.approx(loss, rel=1e-3)) for step, loss in trainers]
    assert [step for step, _ in found["eval_loss"]] == [10, 20]
    assert found["learning_rate"][0] == (5, pytest.approx(0.08))
    assert not {"epoch", "eval_runtime", "train_runtime"} & set(found)


def test_lightnings_bar_gives_a_point_for_each_batch_and_for_each_validation():
    found = read(output_of("lightning_tqdm"))
    assert set(found) == {"train_loss", "val/loss"}
    assert [step for step, _ in found["train_loss"]] == list(range(1, 16))
    assert [step for step, _ in found["val/loss"]] == [5, 10, 15]
    assert (found["train_loss"][4][1], found["val/loss"][0][1]) == (0.681, 0.566)


def test_lightnings_rich_bar_gives_its_last_values():
    assert read(output_of("lightning_rich")) == {"train_loss": [(15, 0.351)], "val/loss": [(15, 0.259)]}


def test_keras_counts_its_steps_on_through_the_epochs():
    by_bar, by_line = read(output_of("keras_bar")), read(output_of("keras_lines"))
    assert set(by_bar) == set(by_line) == {"loss", "mae", "val_loss", "val_mae"}
    assert by_bar["loss"][:2] == [(1, 5.5664), (2, 3.9012)]
    assert sorted({step for step, _ in by_bar["loss"]}) == list(range(1, 16))
    assert by_bar["val_loss"] == by_line["val_loss"] == [(5, 0.6352), (10, 0.402), (15, 0.3532)]


def test_a_value_that_tqdm_goes_on_showing_is_one_point():
    losses = [(step, pytest.approx(1 / (step + 1), rel=5e-3)) for step in range(8)]
    assert read(output_of("tqdm")) == {"loss": losses, "lr": [(0, 3e-5)]}


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("loss=0.31 step=200", {"loss": [(200, 0.31)]}),
        (
            "2031-01-01 12:00:01,250 INFO train.py:88 Step: 7, Loss: 1e-3, lr: 3e-4",
            {"Loss": [(7, 1e-3)], "lr": [(7, 3e-4)]},
        ),
        (
            '{"step": 3, "time": 1.5, "train": {"loss": 2}, "val": {"loss": "0.5"}}',
            {"train/loss": [(3, 2)], "val/loss": [(3, 0.5)]},
        ),
        ('{"level": "info", "msg": "step=4 loss=0.5", "took": 0.2}', {"loss": [(4, 0.5)]}),
        ("step 100: train loss 4.2, val loss 4.3", {"train_loss": [(100, 4.2)], "val_loss": [(100, 4.3)]}),
        ("step=1 energy=-1.5 batch=32 time=0.2 rate=5.5MB", {"energy": [(1, -1.5)]}),
        ("\x1b[36m(Worker pid=12, ip=10.0.0.1)\x1b[0m iter=2 loss=tensor(0.25)", {"loss": [(2, 0.25)]}),
        ("accuracy=0.5\naccuracy=1", {"accuracy": [(1, 0.5), (2, 1)]}),
        ("Accuracy: 9000/10000 (90%)", {"Accuracy": [(1, 0.9)]}),
        ("epoch 0 loss 3.0\nepoch 1 loss 2.0\nepoch 5 loss 1.0", {"loss": [(0, 3), (1, 2), (5, 1)]}),
        (
            "Epoch [1/2], Step [50/60], Loss: 2.5\nEpoch [2/2], Step [10/60], Loss: 1.5",
            {"Loss": [(50, 2.5), (70, 1.5)]},
        ),
        ("\rloss=0.5\rloss=0.25[jobdeck:more]\n\n", {"loss": [(1, 0.5), (2, 0.25)]}),
    ],
)
def test_what_people_print(output, expected):
    assert read(output) == expected


def test_nan_and_inf_are_points_too():
    values = [value for _, value in read('step=1 loss=nan\nstep=2 loss=-inf\n{"step": 3, "loss": NaN}')["loss"]]
    assert list(map(repr, values)) == ["nan", "-inf", "nan"]


ORDINARY = """Namespace(lr=0.001, batch_size=32, epoch=10, aux_loss=0.1)
Step 3/10 : RUN pip install torch==2.4.1
Collecting numpy>=1.26 (from accelerate==0.30)
64 bytes from 10.0.0.1: icmp_seq=1 ttl=64 time=0.045 ms
4 packets transmitted, packet loss: 0.5%
level=info ts=1700000000.5 msg="request" status=200 duration=0.25 access=1.5
step=checkout status=0 version=1.2
[Consumer] leader epoch=5 offset=1200 partition=3
Downloading:  50%|█████     | 1.20G/2.40G [00:10<00:10, 120MB/s]
oom_score=667 loss=information
lr: 0.001
{"status": 200, "latency": 0.31, "bytes": 1024.0}"""


def test_ordinary_logs_give_no_metrics():
    assert read(ORDINARY) == {}
    failures = (ROOT / "tests/jobs/diagnosis/corpus/logs.json").read_text().replace("\\n", "\n")
    assert set(read(failures)) == {"val_error"}  # one of those programs does print that


def test_named_metrics_are_read_wherever_they_are_and_no_others():
    assert read("Tokens=1024 loss=0.5\nstep=9 tokens: 7", names=["tokens"]) == {
        "Tokens": [(1, 1024)],
        "tokens": [(9, 7)],
    }


def test_a_job_that_makes_up_names_without_end_is_cut_off():
    assert len(read("\n".join(f"step=1 m{number}=0.5" for number in range(300)))) == MOST_NAMES


WORDS = [
    "loss",
    "step",
    "Epoch ",
    "=",
    ": ",
    " ",
    "1",
    "0",
    "9" * 40,
    "e999",
    ".",
    "/",
    "nan",
    "\r",
    "\n",
    '{"',
    '"',
    "}",
]


@given(st.lists(st.sampled_from([*WORDS, "5%|#| 1/2 [00:00<00:01, ", "1/0 ━ 1s 1ms/step - "]), max_size=25))
def test_any_output_gives_points_with_finite_steps(words):
    assert all(math.isfinite(step) for points in read("".join(words)).values() for step, _ in points)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Epoch 3:  40%|████      | 2/5 [00:10<1:02:03, 44.09it/s, loss=4.3]", ("Epoch 3", 40, 3723)),
        ("  0%|          | 0.00/3.00G [00:00<?, ?B/s]", ("", 0, None)),
        ("  2/8 ━━━━━━━━━━━━━━━━━━━━ 12s 66ms/step - loss: 3.9", ("", 25, 12)),
        ("  2/8 [=====>........] - ETA: 1:05 - loss: 3.9", ("", 25, 65)),
    ],
)
def test_a_bar_tells_how_far_it_is(text, expected):
    bar = bars.read(text)
    assert (bar.label, bar.percent, bar.seconds_left) == expected


@pytest.mark.parametrize(
    ("given", "reads", "names"),
    [
        (False, False, {}),
        ("Off", False, {}),
        (True, True, {}),
        (["loss", "energy"], True, {"loss": "", "energy": ""}),
        ("loss, energy", True, {"loss": "", "energy": ""}),
        ({"energy": "MIN", "tokens": None}, True, {"energy": "min", "tokens": ""}),
    ],
)
def test_the_job_file_names_metrics_or_switches_them_off(given, reads, names):
    spec = from_file(job_file(metrics=given)).spec
    assert (spec.reads_metrics, spec.metrics) == (reads, names)


@pytest.mark.parametrize(
    ("given", "words"), [({"loss": "least"}, "min or its max"), (["a b"], "name"), ([{}], "Give false")]
)
def test_metrics_that_make_no_sense_are_refused(given, words):
    with pytest.raises(InputError, match=words):
        from_file(job_file(metrics=given))


@pytest.mark.parametrize(
    "line", ["step=7 loss=0.***", "step=7 loss=1.2***9", "step=*** loss=0.5", "step=***1 loss=0.5"]
)
def test_a_number_that_was_masked_gives_no_point(line):
    assert read(line) == read("") != read("*** step=7 loss=0.5 token=***")
