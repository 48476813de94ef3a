import json
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobdeck.errors import InputError
from jobs.spec import schedule_file, submission, sweeps
from portal.text import yaml

JOB = "name: refresh  # as on the board\nentrypoint: |\n  python a.py\n  python b.py\nmax_retries: 0\n"
FILE = f"timezone: local\njob_config:\n{textwrap.indent(JOB, '    ')}# weekdays\ncron_expression: 15 3 * * 1-5\n"


@pytest.mark.parametrize("text", [FILE, FILE.replace("\n", "\r\n"), f"{FILE}\n\n"])
def test_the_job_keeps_its_comments_and_its_line_numbers(text):
    assert schedule_file.read(text) == schedule_file.ScheduleFile(f"\n\n{JOB}", "15 3 * * 1-5", "local")


def test_json_gives_the_same_job():
    read = schedule_file.read(json.dumps(yaml.load(FILE).data, indent=2))
    assert yaml.load(read.job_text).data == yaml.load(JOB).data


def test_a_job_file_is_no_schedule_file():
    assert schedule_file.read(JOB) is None


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (FILE + "max_retries: 3\n", "line 10: max_retries: A schedule file has only"),
        (FILE.replace("15 3", "*/5 *"), "line 9: cron_expression: Put quotes around"),
        (FILE.replace("15 3 * * 1-5", "@daily"), "line 9: cron_expression: Put quotes around"),
        ("cron_expression: 0 0 * * *\njob_config: job.yaml\n", "line 2: job_config: Expected the keys of a job file"),
    ],
)
def test_a_mistake_is_named_on_its_line(text, said):
    with pytest.raises(InputError, match=said):
        schedule_file.read(text)


@pytest.mark.parametrize("text", [FILE, JOB + "schedule: 0 2 * * *\n", JOB + "cron: '@daily'\n"])
def test_a_schedule_in_place_of_a_job_is_pointed_to_the_command(text):
    with pytest.raises(InputError, match="jobdeck schedule create") as refusal:
        submission.read(text)
    assert len(refusal.value.problems) == 1


@given(
    st.lists(st.text('ab1-. ,"{}=;e', max_size=6), min_size=1, max_size=5)
    | st.lists(st.integers(0, 6).map(str), min_size=1)
)
def test_a_sweep_that_is_written_as_text_reads_the_same(values):
    assert sweeps.parse(sweeps.write(values)) == values
