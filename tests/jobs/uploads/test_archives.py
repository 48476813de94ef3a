import io
import tarfile
import zipfile

import pytest

from jobs.spec.model import Code
from jobs.uploads import archive
from jobs.uploads.archive import Member, read_archive, write_archive
from portal.cli.packing import pack
from portal.text.problems import InputError


def zipped(files):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in files.items():
            file.writestr(name, content)
    return output.getvalue()


def names(data, unwrap=False):
    return [member.name for member in read_archive(io.BytesIO(data), unwrap=unwrap)]


def test_a_zip_and_a_tar_of_one_folder_give_the_same_upload():
    from_zip = zipped({"app/": "", "app\\b.py": "2", "app/lib/é.py": "1", "__MACOSX/app/._b.py": ""})
    from_tar = write_archive([Member("./app/lib/é.py", b"1"), Member("./app/b.py", b"2")])
    assert len({write_archive(read_archive(io.BytesIO(data), unwrap=True)) for data in (from_zip, from_tar)}) == 1
    assert (names(from_tar, unwrap=True), names(from_tar)) == (["b.py", "lib/é.py"], ["app/b.py", "app/lib/é.py"])


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (zipped({"../up": "x"}), "leads outside"),
        (write_archive([Member("/etc/x")]), "leads outside"),
        (write_archive([Member("a/link", link="../..")]), "leads outside"),
        (write_archive([Member("a/top", link=".."), Member("out", link="a/top/..")]), "leads outside"),
        (write_archive([Member("link", link="."), Member("link/x")]), "not a folder"),
        (zipped({"big": "0" * 2000}), "limit of 100 MiB"),
        (zipped({"folder/": ""}), "no files"),
        (b"print('not an archive')", "not a readable"),
        (zipped({"a": "x" * 900})[:-30], "not a readable"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_harmful_or_broken_archive_is_refused(data, words, monkeypatch):
    monkeypatch.setattr(archive, "MAX_CONTENT_BYTES", 1000)
    with pytest.raises(InputError, match=words):
        names(data)


def test_packing_honours_excludes_and_every_gitignore(tmp_path):
    files = {
        ".gitignore": "*.log\nbuild/\n",
        "sub/.gitignore": "!keep.log\n/local.py",
        ".git/config": "",
        ".jobdeck/secret-key": "",
    }
    files |= dict.fromkeys(
        ["main.py", "a.log", "build/x", "data/big", "local.py", "sub/keep.log", "sub/b.log", "sub/local.py"], ""
    )
    for name, text in (
        {f"app/{name}": text for name, text in files.items()} | {"libs/pkg/__init__.py": "", "req.txt": ""}
    ).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "app/main.py").chmod(0o755)

    data, name = pack(
        Code(working_dir="app", excludes=["data"], modules=["libs/pkg"], requirements_file="req.txt"), tmp_path
    )
    assert name == "app"
    assert names(data) == [
        *(".gitignore", ".jobdeck/modules/pkg/__init__.py", ".jobdeck/requirements.txt"),
        *("local.py", "main.py", "sub/.gitignore", "sub/keep.log"),
    ]
    with tarfile.open(fileobj=io.BytesIO(data)) as tar:
        assert tar.getmember("main.py").mode == 0o755
    with pytest.raises(InputError, match="absent is not on this machine"):
        pack(Code(working_dir="absent"), tmp_path)
