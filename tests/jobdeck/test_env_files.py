import zipfile

import pytest

from jobdeck.errors import InputError
from jobdeck.text.env_files import read_variables
from jobdeck.uploads.upload_plan import UploadPlan

WRITTEN = """# keys
export TOKEN=hf_abc  # a comment
  SPACED = "two words"
DOLLARS=pa$$word${HOME}#1
SINGLE='a\\nb # kept'
ESCAPED="a\\nb"

KEY="-----BEGIN KEY-----
MIIE==
-----END KEY-----"
EMPTY=
TWICE=first
TWICE=second
URL=postgres://u:p@host/db?a=b"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_is_read_as_people_write_it(newline):
    assert read_variables(WRITTEN.replace("\n", newline)) == {
        "TOKEN": "hf_abc",
        "SPACED": "two words",
        "DOLLARS": "pa$$word${HOME}#1",
        "SINGLE": "a\\nb # kept",
        "ESCAPED": "a\nb",
        "KEY": "-----BEGIN KEY-----\nMIIE==\n-----END KEY-----",
        "EMPTY": "",
        "TWICE": "second",
        "URL": "postgres://u:p@host/db?a=b",
    }


@pytest.mark.parametrize("wrong", ["hush", "KEY: hush", 'KEY="hush', "hush+/1==", 'KEY="a"hush'])
def test_a_wrong_line_is_named_and_not_quoted(wrong):
    with pytest.raises(InputError) as raised:
        read_variables(f"A=1\n\n\n{wrong}\nB=2\n")
    assert str(raised.value).startswith("line 4: ") and "hush" not in str(raised.value)


@pytest.mark.parametrize("is_archive", [False, True])
def test_the_file_is_in_no_upload_under_any_name(tmp_path, is_archive):
    (project := tmp_path / "project").mkdir()
    for name, text in {".env": "A=hush", "copy.txt": "A=hush", "main.py": "", "Dockerfile": "FROM x"}.items():
        (project / name).write_text(text)
    with zipfile.ZipFile(tmp_path / "project.zip", "w") as archive:
        for file in project.iterdir():
            archive.write(file, file.name)
    code = {"working_dir": ".", "excludes": [], "modules": [], "requirements_file": "", "ignore_file": ""}
    job = {"code": code, "build": {"context": ".", "dockerfile": "Dockerfile"}, "scripts": []}
    packed = UploadPlan([job], [project], tmp_path / "project.zip" if is_archive else None, [b"A=hush"]).pack()
    for each in (packed["upload"], packed["build_upload"]):
        names = {member.name for member in each.members}
        assert "main.py" in names and not names & {".env", "copy.txt"}
        assert each.left_out.endswith("copy.txt (an env file).")


@pytest.mark.parametrize(("excludes", "also"), [([], set()), (["!.env"], {".env", "app/.env"})])
def test_files_that_usually_hold_secrets_are_sent_only_on_request(tmp_path, excludes, also):
    (tmp_path / "app").mkdir()
    for name in (".env", "app/.env", ".env.local", ".env.example", "id_rsa", "id_rsa.pub", "main.py"):
        (tmp_path / name).write_text(name)
    code = {"working_dir": ".", "excludes": excludes, "modules": [], "requirements_file": "", "ignore_file": ""}
    packed = UploadPlan([{"code": code, "build": None, "scripts": []}], [tmp_path], None).pack()["upload"]
    assert {each.name for each in packed.members} == {".env.example", "id_rsa.pub", "main.py"} | also
    assert "id_rsa" in packed.left_out and packed.left_out.endswith("(may hold secrets).")
