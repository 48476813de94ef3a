import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobdeck.errors import InputError
from jobdeck.uploads import layout, limits
from jobdeck.uploads.layout import LocalBuild, LocalCode
from jobdeck.uploads.packing import pack, pack_context
from jobs.spec import runtime_env
from jobs.spec.notes import Notes
from tests.helpers import from_file


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def git(folder, *arguments):
    command = ["git", "-C", folder, "-c", "core.excludesFile=", "-c", "user.name=t", "-c", "user.email=t@test"]
    return subprocess.run([*command, *arguments], check=True, capture_output=True, text=True).stdout


def names(packed):
    return [member.name for member in packed.members]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_it_honours_excludes_and_every_ignore_file_and_says_so(tmp_path):
    rules = {".gitignore": "*.log\nbuild/\n", "sub/.gitignore": "!keep.log\n/local.py", ".rayignore": "notes"}
    kept = ["main.py", "local.py", "sub/keep.log"]
    left = ["a.log", "build/x", "data/big", "sub/b.log", "sub/local.py", "notes", ".venv/x", ".jobdeck/secret-key"]
    write(tmp_path / "app", rules | dict.fromkeys(kept + left, ""))
    write(tmp_path, {"libs/pkg/__init__.py": "", "req.txt": ""})
    (tmp_path / "app/main.py").chmod(0o755)

    asked = LocalCode(working_dir="app", excludes=("data",), modules=("libs/pkg",), requirements_file="req.txt")
    packed = pack(asked, [tmp_path])
    assert names(packed) == sorted([*rules, *kept, ".jobdeck/modules/pkg/__init__.py", ".jobdeck/requirements.txt"])
    assert [member.name for member in packed.members if member.is_executable] == ["main.py"]
    assert packed.left_out == (
        "Left out: a.log, build/, sub/b.log, sub/local.py (.gitignore); notes (.rayignore); "
        ".venv/ (a virtual environment); data/ (excludes)."
    )
    with pytest.raises(InputError, match="absent is not on this machine"):
        pack(LocalCode(working_dir="absent"), [tmp_path])


@pytest.mark.parametrize("version", ["2", "3", "4"])
@pytest.mark.parametrize("hashes", ["sha1", "sha256"])
def test_what_git_tracks_is_sent_though_it_is_ignored(tmp_path, version, hashes):
    tracked = ["lib/data/loader.py", f"lib/data/{'long' * 40}.py", "lib/data/é.py", "lib/data/secret.py"]
    write(tmp_path / "app", {".gitignore": "data/", "lib/data/big.bin": "", "data/x": ""} | dict.fromkeys(tracked, ""))
    git(tmp_path, "init", f"--object-format={hashes}")
    git(tmp_path / "app", "add", "-f", *["--intent-to-add"] * (version == "3"), *tracked)
    git(tmp_path, "update-index", "--index-version", version)
    packed = pack(LocalCode(working_dir="app", excludes=("secret.py",)), [tmp_path])
    assert names(packed) == [".gitignore", *tracked[:3]]
    assert packed.left_out == "Left out: data/, lib/data/big.bin (.gitignore); lib/data/secret.py (excludes)."


def test_a_git_worktree_has_its_own_tracked_files(tmp_path):
    write(tmp_path / "main", {".gitignore": "data/", "data/loader.py": ""})
    for arguments in (["init"], ["add", "-f", "."], ["commit", "-m", "first"], ["worktree", "add", "../other"]):
        git(tmp_path / "main", *arguments)
    assert names(pack(LocalCode(working_dir="other"), [tmp_path])) == [".gitignore", "data/loader.py"]


PARTS = st.sampled_from(["a", "b", "ab", "a.c", "*", "**", "a*", "*.c", "?", "[ab]", "[^a]", "[!a]*", r"\*", r"a\ "])
PATTERNS = st.builds(
    lambda start, parts, end: start + "/".join(parts) + end,
    st.sampled_from(["", "", "!", "/", "!/"]),
    st.lists(PARTS, min_size=1, max_size=3),
    st.sampled_from(["", "", "/", "  "]),
)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    folders = ["", "a/", "b/", "a/b/", "a/a/", "b/a/b/"]
    write(folder, {each + name: "" for each in folders for name in ("ab", "a.c", "c", "*", "a ")} | {"kept": ""})
    git(folder, "init")
    git(folder, "add", "kept")
    return folder


@settings(max_examples=150)
@given(top=st.lists(PATTERNS, max_size=4), inner=st.lists(PATTERNS, max_size=2))
def test_it_leaves_out_just_what_git_does(repository, top, inner):
    write(repository, {".gitignore": "\n".join(top), "a/.gitignore": "\n".join(inner)})
    by_git = git(repository, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")[:-1]
    assert names(pack(LocalCode(working_dir=str(repository)), [repository])) == sorted(by_git)


def test_links_are_followed_within_the_limit_and_never_in_circles(tmp_path, monkeypatch):
    write(tmp_path, {"app/main.py": "", "shared/rows.csv": "1,2,3"})
    for name, target in {"dataset": "../shared", "again": ".", "broken": "/nowhere", "self": "self"}.items():
        (tmp_path / "app" / name).symlink_to(target)
    packed = pack(LocalCode(working_dir="app"), [tmp_path])
    assert [(each.name, each.content.whole()) for each in packed.members] == [
        ("dataset/rows.csv", b"1,2,3"),
        ("main.py", b""),
    ]
    assert "broken, self (a broken link, or no file); again/ (a link to a folder around it)" in packed.left_out
    monkeypatch.setattr(limits, "MAX_CONTENT_BYTES", 4)
    with pytest.raises(InputError, match="larger than the limit"):
        pack(LocalCode(working_dir="app"), [tmp_path])


def test_a_build_goes_by_dockerignore_alone(tmp_path):
    rules = {".gitignore": "dist", ".dockerignore": "docs\n!docs/keep.md\n*.md\n**/*.pyc"}
    files = ["Dockerfile", "dist/app", "docs/a.md", "docs/keep.md", "top.md", "dist/b.md", "dist/c.pyc"]
    write(tmp_path, rules | dict.fromkeys(files, ""))
    packed = pack_context(LocalBuild(context=".", dockerfile="Dockerfile"), [tmp_path])
    assert names(packed) == [
        *sorted(rules),
        layout.DOCKERFILE,
        "Dockerfile",
        "dist/app",
        "dist/b.md",
        "docs/keep.md",
    ]


def test_included_requirements_and_constraints_come_along_from_outside_the_working_directory(tmp_path):
    write(
        tmp_path,
        {
            "src/main.py": "",
            "reqs/train.txt": "-r base.txt  # shared\n--constraint=../pins.txt\ntorch \\\n==2\n-r https://x.test/r.txt",
            "reqs/base.txt": "# comment\nemoji\n--requirement train.txt\n-r/opt/in-image.txt",
            "pins.txt": "emoji==2\n-c 'more pins.txt'",
            "more pins.txt": "numpy<3",
        },
    )
    job = from_file("entrypoint: x\nworking_dir: src\nrequirements: reqs/train.txt").spec
    files = {member.name: member.content.whole().decode() for member in pack(job.code.local, [tmp_path]).members}
    assert runtime_env.with_upload(job, "id", files, files.get, Notes()).runtime_env["pip"] == [
        *("emoji", "-r/opt/in-image.txt", "torch  ==2", "-r https://x.test/r.txt"),
        '-c "${RAY_RUNTIME_ENV_CREATE_WORKING_DIR}/.jobdeck/constraints.txt"',
    ]
    assert files[layout.CONSTRAINTS_FILE] == "emoji==2\nnumpy<3\n"
    (tmp_path / "reqs/base.txt").unlink()
    with pytest.raises(InputError, match=r"train\.txt includes base\.txt, which is missing"):
        pack(job.code.local, [tmp_path])


def test_an_include_in_a_list_starts_from_the_working_directory():
    job = from_file("entrypoint: x\nworking_dir: .\nrequirements: [-r reqs/base.txt]").spec
    assert job.runtime_env["pip"] == ['-r "${RAY_RUNTIME_ENV_CREATE_WORKING_DIR}/reqs/base.txt"']


def test_a_tasks_missing_folder_is_named_by_its_own_key(tmp_path):
    with pytest.raises(InputError, match=r"^workdir: absent is not on this machine\.$"):
        pack(from_file("run: x\nworkdir: absent").spec.code.local, [tmp_path])
