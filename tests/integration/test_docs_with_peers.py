import pytest
from documents import PAGES, blocks, run_page


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(each[0] for each in blocks(page))], ids=lambda p: p.name
)
def test_the_examples_that_need_peers_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(page, tmp_path, with_peers=True)
