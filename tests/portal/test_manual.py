"""The manual as the portal serves it, and the links that lead there from findings and forms."""

import ast
import importlib
import inspect
import pkgutil
import re
import tomllib
from urllib.parse import urldefrag, urljoin

import pytest
from typer.main import get_command

from jobs import diagnosis
from jobs.diagnosis.finding import Finding
from jobs.models import Job
from portal.cli.main import app
from tests.helpers import ROOT, browser_of, submit

DOCS, TEMPLATES = ROOT / "docs", ROOT / "templates"
PAGES = sorted(f"/manual/{file.relative_to(DOCS)}" for file in DOCS.rglob("*.md"))


@pytest.fixture
def browser(developer):
    return browser_of(developer)


def links_in(html):
    return re.findall(r'(?:href|src)="([^"]+)"', html)


def part(page, tag):
    return re.search(rf"(?s)<{tag}.*?</{tag.split()[0]}>", page.text)[0]


def broken(browser, addresses):
    """Those that lead to no page, or to no place in it."""
    pages = {path: browser.get(path) for path in {urldefrag(each).url for each in addresses}}
    for page in pages.values():
        if page.streaming:
            page.getvalue()  # closes the file
    return [
        each
        for each, (path, anchor) in zip(addresses, map(urldefrag, addresses), strict=True)
        if pages[path].status_code != 200 or (anchor and f' id="{anchor}"' not in pages[path].text)
    ]


def finding_codes():
    """All that the first argument of a `Finding(...)` in the rules can be."""
    for found in pkgutil.walk_packages(diagnosis.__path__, f"{diagnosis.__name__}."):
        module = importlib.import_module(found.name)
        nodes = list(ast.walk(ast.parse(inspect.getsource(module))))
        for code in (each.args[0] for each in nodes if isinstance(each, ast.Call) and _names(each.func) == {"Finding"}):
            if hasattr(module, name := ast.unparse(code)):
                yield getattr(module, name)
                continue
            assigned = [
                each.value for each in nodes if isinstance(each, ast.Assign) and name in _names(each.targets[0])
            ]
            values = [getattr(each, "value", None) for source in assigned or [code] for each in ast.walk(source)]
            texts = [each for each in values if isinstance(each, str)]
            assert texts, f"Cannot tell what {name} is in {found.name}."
            yield from texts


def _names(node):
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def command_words(command, name="jobdeck"):
    """Each command, with its options."""
    for word, inner in getattr(command, "commands", {}).items():
        yield from command_words(inner, f"{name} {word}")
    yield name, [option for each in command.params for option in each.opts if option.startswith("--")]


def test_the_menu_has_every_page(browser):
    assert sorted(links_in(part(browser.get("/manual/"), 'nav id="manual-menu"'))) == PAGES


def test_every_link_and_picture_in_the_manual_works_in_the_portal(browser):
    links = {urljoin(page, link) for page in PAGES for link in links_in(part(browser.get(page), "article"))}
    assert {"/manual/images/job.png", "/manual/openapi.json", "/manual/concepts.md#guarantee"} <= links
    assert broken(browser, [each for each in links if not each.startswith("https://")]) == []


@pytest.mark.parametrize("path", ["absent.md", "developers", "../README.md", "%2e%2e/README.md", f"{ROOT}/README.md"])
def test_only_the_manuals_own_files_are_served(browser, path):
    assert browser.get(f"/manual/{path}").status_code == 404


def test_each_finding_code_has_a_section_that_says_what_to_do(browser):
    page = browser.get("/manual/reference/findings.md").text
    sections = dict(re.findall(r'(?s)<h3 id="([^"]+)">(.*?)(?=<h[23])', page))
    assert set(sections) == set(finding_codes())
    assert [code for code, text in sections.items() if "What to do." not in text] == []


@pytest.mark.parametrize("state, code", [("queued", "quota-wait"), ("failed", "failed")])
def test_a_finding_links_to_its_section(browser, developer, cluster, state, code):
    job = submit(developer)
    Job.objects.filter(pk=job.pk).update(state=state, findings=[Finding(code, "It is so.").public()])
    link = f"/manual/reference/findings.md#{code}"
    assert link in links_in(browser.get(job.get_absolute_url()).text)
    assert broken(browser, [link]) == []


def test_every_link_from_a_form_has_its_target(browser, cluster):
    texts = [file.read_text() for file in TEMPLATES.rglob("*.html")]
    links = [f"/manual/{page}" for text in texts for page in re.findall(r'"_help.html" with page="([^"]+)"', text)]
    assert broken(browser, links) == []
    assert "/manual/reference/job-file.md" in set(links) & set(links_in(browser.get("/new/file/").text))


def test_every_page_with_fields_links_to_the_manual():
    texts = {file.name: file.read_text() for file in TEMPLATES.rglob("[a-z]*.html") if file.parent.name != "forms"}
    forms = {name: text for name, text in texts.items() if re.search(r"as_field_group|\{\{ form \}\}", text)}
    before_signing_in = {"sign_in.html", "join.html"}  # the manual is not open yet
    assert {name for name, text in forms.items() if "_help.html" not in text} == before_signing_in


def test_the_reference_has_every_command_and_option():
    reference = (DOCS / "reference/cli.md").read_text()
    sections = {section.partition("\n")[0]: section for section in reference.split("\n### ")}
    for name, options in command_words(get_command(app)):
        section = sections.get(" ".join(name.split()[:2]), reference)
        assert [each for each in (name, *options) if each not in section] == [], name


def test_the_image_is_built_from_all_that_a_wheel_carries():
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    copied = re.findall(r"(?m)^COPY (.*) \S+$", (ROOT / "deploy/Dockerfile").read_text())
    assert {"docs", *wheel["force-include"], *(each.split("/")[0] for each in wheel["packages"])} <= set(
        " ".join(copied).split()
    )
