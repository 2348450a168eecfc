import re

from tests.doc_pages import PAGES
from tests.support.paths import ROOT

README = PAGES["README.md"].read_text(encoding="utf-8")


def test_its_links_lead_somewhere():
    links = re.findall(r'(?:\]\(|src=")(?!https:)(.+?)[)"]', README)
    assert links and [link for link in links if not (ROOT / link).is_file()] == []


def test_its_figures_are_the_manuals():
    figures = PAGES["figures.md"].read_text(encoding="utf-8")
    quoted = re.findall(r"\d+(?:,\d{3})+|[\d.]+(?:%| MHz)", README)
    assert quoted and [figure for figure in quoted if figure not in figures] == []
