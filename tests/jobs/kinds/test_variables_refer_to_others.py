import os
import subprocess
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobs.kinds.base import LaunchSpec, Program
from jobs.spec.model import Code
from quotas.spec.pod_profile import PodProfile
from tests.helpers import from_file, job_file, log_of, poll_until_cleared, submit

IMAGE = {"PATH": os.environ["PATH"], "UP": "a b", "low": "c'"}


def in_pod(spec, command=("env", "-0"), image=IMAGE, cwd=None, fixed=None):
    run, program = LaunchSpec("i", "j", 1, "n", spec, PodProfile(), "t"), Program(command, fixed or {})
    env = image | run.environment(next(iter(run.groups))) | program.env
    return subprocess.check_output(run.command(program), env=env, cwd=cwd).decode()


def variables(spec, **options):
    return dict(each.split("=", 1) for each in in_pod(spec, **options).split("\0") if each)


PIECES = ["${UP}", "$UP", "${low}", "$low", "${NONE}", "$NONE", "${none}", "$none", "$$", "$(id)", "`id`", "${UP:-x}"]


@settings(max_examples=150)
@given(st.lists(st.sampled_from([*PIECES, *"x:/ '\"\\\n*$"]), min_size=1, max_size=4).map("".join))
def test_a_value_becomes_what_ray_would_make_of_it(value):
    from ray._private.utils import update_envs

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "environ", dict(IMAGE))
        update_envs({"RESULT": value})
        expected = os.environ["RESULT"]
    assert variables(from_file(job_file(env_vars={"RESULT": value})).spec)["RESULT"] == expected


def test_a_variable_may_build_on_one_above_it():
    spec = from_file(job_file(env_vars={"Z": "${UP}/z", "A": "${Z}/a", "COST": "${$}UP"})).spec
    assert variables(spec).items() >= {"A": "a b/z/a", "COST": "$UP"}.items()


@pytest.mark.parametrize("value", ["$UP", "${UP}", "UP", "5$", "${$}", "$(id)"])
def test_a_forms_value_refers_to_nothing(value):
    written = {"WHOLE": "${v}", "AFTER": "${UP}:${v}UP", "NAME": "$UP${v}", "PRICE": "$${v}"}
    found = variables(from_file(job_file(env_vars=written), values={"v": value}).spec)
    assert [found[name] for name in written] == [value, f"a b:{value}UP", f"a b{value}", f"${value}"]


def test_what_the_kind_sets_cannot_be_changed_by_a_reference():
    spec = from_file(job_file(env_vars={"HOME": "${UP}", "NVIDIA_VISIBLE_DEVICES": "${UP}"})).spec
    found = variables(spec, fixed={"HOME": "/own"})
    assert (found["HOME"], found["NVIDIA_VISIBLE_DEVICES"]) == ("/own", "void")


@pytest.mark.parametrize(("own", "expected"), [(None, "/image"), ("src", "src:/image"), ("${UP}", "a b:/image")])
def test_pythons_path_is_in_rays_order(tmp_path, own, expected):
    spec = from_file(job_file(kind="ray", memory="1Gi", env_vars={"PYTHONPATH": own} if own else {})).spec
    spec = spec.but(code=Code(upload="u", import_dirs=["libs"]))
    found = variables(spec, image=IMAGE | {"PYTHONPATH": "/image"}, cwd=tmp_path)
    assert found["PYTHONPATH"] == f"{tmp_path}/libs:{tmp_path}:{expected}"


def test_a_wheel_finds_its_data(tmp_path):
    with zipfile.ZipFile(tmp_path / "m.whl", "w") as wheel:
        wheel.writestr("m/__init__.py", "print(open(__path__[0] + '/data').read())")
        wheel.writestr("m/data", "found")
    spec = from_file(job_file()).spec.but(code=Code(upload="u", import_dirs=["m.whl"]))
    assert in_pod(spec, ["python3", "-c", "import m"], cwd=tmp_path) == "found\n"


def test_a_real_pod_appends_to_its_images_path(api_server, developer):
    written = {"PATH": "${PATH}:/opt/tools/bin", "LD_LIBRARY_PATH": "/opt/lib:${LD_LIBRARY_PATH}", "B": "$(PATH) $$"}
    job = submit(developer, 'printf "%s\\n" "$PATH" "$LD_LIBRARY_PATH" "$B"', env_vars=written)
    poll_until_cleared(job)
    path, *others = log_of(job)
    assert path.endswith("bin:/opt/tools/bin") and others == ["/opt/lib:", "$(PATH) $$"]
