"""The manual's examples run, in order, in an empty folder; and its links and names are real."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from pydantic import BaseModel

import lupi_core
from lupi_core.protocol.variants import PAPER_EIGHT, VARIANTS
from lupi_flows.settings import Settings, read_settings
from lupi_flows.study.outputs import read_summary

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, lupi):
    """Where the README's commands have run, except those marked as needing the network."""
    folder = tmp_path_factory.mktemp("newcomer")
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PREFECT")}
    environment["PREFECT_HOME"] = str(folder / "prefect")
    lines = "".join(blocks("README.md", "sh")).replace("\\\n", "").splitlines()
    for line in (line for line in lines if "network" not in line.partition("#")[2]):
        words = shlex.split(line, comments=True)
        if words == ["make", "demo"]:
            words = shlex.split(re.search(r"/(lupi demo.*)", (ROOT / "Makefile").read_text())[1])
        if words[0] == "lupi":
            done = lupi(*words[1:], cwd=folder, env=environment)
            (folder / f"{words[1]}.txt").write_text(done.stdout)
        else:
            assert words[0] in ("make", "source"), line
    return folder


def test_the_demo_runs_the_papers_eight_and_says_that_it_is_simulated(folder):
    summary = read_summary(folder / "demo/study")
    assert summary.simulated and list(summary.variants) == [*PAPER_EIGHT, "best"]
    assert max(scores.error.mean for scores in summary.variants.values()) < 0.15
    for said in ("demo.txt", "inspect.txt", "predict.txt", "demo/study/report.html"):
        assert "simulated" in (folder / said).read_text().lower()
    ids = [
        pq.read_table(folder / name)["dr7objid"]
        for name in ("labels.parquet", "demo/catalog/catalog.parquet")
    ]
    assert ids[0] == ids[1]
    assert read_summary(folder / "mine").model.variant == "best"


@pytest.mark.parametrize("page", ["README.md", "docs/api.md"])
def test_python_examples_run(folder, page):
    assert blocks(page, "python")
    for example in blocks(page, "python"):
        (folder / "example.py").write_text(example)
        assert subprocess.check_output([sys.executable, "example.py"], cwd=folder)


def test_the_example_settings_are_valid(tmp_path):
    (tmp_path / "s.toml").write_text(blocks("docs/settings.md", "toml")[0])
    assert read_settings(tmp_path / "s.toml").out == tmp_path / "run"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_every_setting_variant_and_estimator_is_documented():
    def names(section):
        for name, value in section:
            nested = isinstance(value, BaseModel) and name != "cleaning"
            yield from (f"{name}.{inner}" for inner in names(value)) if nested else [name]

    settings = Settings()
    for page, wanted in (
        ("settings", [*names(settings.study), *names(settings.predict), *names(settings.cluster)]),
        ("studies", VARIANTS),
        ("api", lupi_core.__all__),
    ):
        text = (ROOT / f"docs/{page}.md").read_text()
        assert [name for name in wanted if f"`{name}" not in text] == []
