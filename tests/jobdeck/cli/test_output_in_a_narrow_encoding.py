"""As on Windows, where a pipe or a file gets the system's code page."""

import pytest

from tests.helpers import job_file


@pytest.mark.full
def test_what_the_encoding_lacks_is_escaped(local_portal):
    job_id = local_portal.submit(job_file("echo 'é ✓'; echo 'error: ✓' >&2; exit 1", name="done ✓"))
    local_portal.wait_for_state(job_id, "failed")
    options = {"env": local_portal.client_environment() | {"PYTHONIOENCODING": "cp1252"}, "encoding": "cp1252"}
    assert "é \\u2713\n" in local_portal.cli("logs", job_id, "--raw", **options).stdout
    for command in (["logs", job_id], ["logs", job_id, "--follow"], ["status", job_id], ["list"]):
        result = local_portal.cli(*command, **options)
        assert (result.returncode, "\\u2713" in result.stdout) == (0, True), result.stderr
