import inspect
import re
import runpy

import pytest
from documents import PAGES, run_page
from project import ROOT

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
reference = runpy.run_path(str(ROOT / "docs/make_api.py"))


@each_page
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(page, tmp_path, with_peers=False)


@each_page
def test_the_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_api_page_is_current():
    assert (ROOT / "docs/api.md").read_text(encoding="utf-8") == reference["page"](), "Run `make docs`."


def undescribed_arguments(thing):
    names = [parameter.name for parameter in reference["parameters"](thing)]
    return [name for name in names if not re.search(rf"^ +\**{name}: ", thing.__doc__, re.M)]


@pytest.mark.parametrize("name", reference["exported"]())
def test_a_public_name_has_its_arguments_and_an_example(name):
    thing = reference["exported"]()[name]
    assert ">>> " in thing.__doc__
    if name not in ("Build", "Transform", "Column"):  # zeromean makes these, or fills in most of their fields
        assert undescribed_arguments(thing) == []
    members = reference["members"](thing) if inspect.isclass(thing) else ()
    assert {name: lacking for name, member in members if (lacking := undescribed_arguments(member))} == {}
