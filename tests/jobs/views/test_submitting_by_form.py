from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test.utils import CaptureQueriesContext

from jobs import library
from jobs.models import Job
from jobs.spec.templates import gallery, read_template
from portal.text import yaml
from tests.helpers import browser_of, job_file, pod_spec, submit
from tests.jobs.spec.manifests.places import PLACES

PYTHON = "/new/template/python/"


def python_form(**values):
    own = {"queue": "research", "form_key": "key", "name": values.pop("name", ""), "upload": ""}
    own |= {name: values.pop(name, "") for name in ("job_set", "sweep", "build_upload")}
    values = read_template(gallery()["python"]).defaults | {"volumes": []} | values
    return own | {f"p-{name}": value for name, value in values.items()}


def shown(response):
    return {field.name: "" if field.value() is None else field.value() for field in response.context["form"]}


def test_a_double_click_makes_one_job_and_an_edited_form_another(developer):
    browser = browser_of(developer)
    first, second = (browser.post(PYTHON, python_form()).url for _ in range(2))
    assert first == second == Job.objects.get().get_absolute_url()
    assert browser.post(PYTHON, python_form(arguments="--again")).url != first


def test_errors_sit_beside_their_fields_and_nothing_typed_or_uploaded_is_lost(developer):
    upload = SimpleUploadedFile("train.py", "\ufeffprint('é')\r\n".encode())
    response = browser_of(developer).post(
        PYTHON, python_form(memory="2GB", pods="0", name="mine") | {"p-script-upload": upload}
    )

    assert set(response.context["form"].errors) == {"p-memory", "p-pods"}
    assert "Did you mean 2Gi?" in response.text
    assert shown(response).items() >= {"p-memory": "2GB", "name": "mine", "p-script": "print('é')\r\n"}.items()
    assert not Job.objects.exists()


def test_an_uploaded_script_becomes_the_jobs_file(developer):
    browser = browser_of(developer)
    binary = browser.post(PYTHON, python_form() | {"p-script-upload": SimpleUploadedFile("model.bin", b"\xff\xfe")})
    assert "model.bin" in binary.context["form"].errors["p-script"][0]
    browser.post(PYTHON, python_form() | {"p-script-upload": SimpleUploadedFile("train.py", b"print(1)\r\n")})
    assert Job.objects.get().spec.files == {"main.py": "print(1)\n"}


def test_a_job_files_errors_quote_their_lines(developer):
    text = "entrypoint: x\r\nmax_retries: <many>\r\n"
    response = browser_of(developer).post("/new/file/", {"text": text, "form_key": "key"})
    [(problem, line)] = response.context["form"].text_problems
    assert (problem.line, line, shown(response)["text"]) == (2, "max_retries: <many>", text)
    assert "<many>" not in response.text


def test_a_clone_shows_what_was_submitted(developer):
    """It shows 2 where the default is another number, and 0 and empty values too."""
    browser = browser_of(developer)
    values = python_form(pods="2", gpu="0", start_timeout="", env="A=007", script="\nprint(1)")
    values |= {"after": f"{submit(developer).pk}:ended", "resume": ""}
    browser.post(PYTHON, values)
    clone = shown(browser.get(f"{PYTHON}?clone={Job.objects.get(template='python').pk}"))
    assert clone.pop("form_key") != values.pop("form_key")
    assert clone == values


def test_a_cloned_file_gives_the_same_job(developer):
    browser = browser_of(developer)
    upload = SimpleUploadedFile("job.yaml", job_file("echo ${word}").encode())
    browser.post("/new/file/", {"text-upload": upload, "values": "word=a b", "name": "mine", "form_key": "key"})
    browser.post("/new/file/", shown(browser.get(f"/new/file/?clone={Job.objects.get().pk}")))
    first, second = Job.objects.all()
    assert first.spec == second.spec
    assert (first.name, first.spec.entrypoint) == ("mine", "echo 'a b'")


def test_the_preview_totals_the_job_and_submits_nothing(developer):
    preview = browser_of(developer).post(PYTHON, python_form(pods="3"), headers={"HX-Request": "true"}).text
    assert "1.5 CPU · 1.5 GiB · 3 pods" in preview
    assert not Job.objects.exists()


def test_run_again_makes_one_new_job_per_click(developer):
    job, browser = submit(developer), browser_of(developer)
    urls = {browser.post(f"/jobs/{job.pk}/run-again/", {"form_key": "key"}).url for _ in range(2)}
    again = Job.objects.exclude(pk=job.pk).get()
    assert (urls, again.spec) == ({again.get_absolute_url()}, job.spec)


def test_a_jobs_name_stays_text(developer):
    job = submit(developer, name="<img src=x>")
    for path in ("/", job.get_absolute_url(), f"/jobs/{job.pk}/attempts/1/config/"):
        page = browser_of(developer).get(path).text
        assert "&lt;img src=x&gt;" in page and "<img src=x>" not in page


def test_more_jobs_cost_the_list_no_more_queries(developer):
    browser, counts = browser_of(developer), []
    for _ in range(3):
        submit(developer)
        with CaptureQueriesContext(connection) as queries:
            browser.get("/")
        counts.append(len(queries))
    assert len(set(counts)) == 1


def test_the_gallery_sets_apart_what_no_cluster_serves(developer, operator, cluster):
    cluster.serves = ["batch/v1/Job", "kubeflow.org/v1/TFJob"]
    cluster.save()
    for kind in ("TFJob", "MPIJob"):
        text = yaml.dump(PLACES[kind](pod_spec()))
        library.save(kind.lower(), text, department=None, is_public=True, actor=operator)
    page = browser_of(developer).get("/new/").context
    assert [entry.name for entry in page["unserved"]] == ["mpijob"]
    assert {"tfjob", "tensorflow", "jax", "mpi", "spark"} <= {entry.name for entry in page["entries"]}
