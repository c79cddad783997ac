"""The manual's examples run as they are printed, and its links, names and limits are real."""

import os
import pkgutil
import re
import runpy
import shlex
import shutil
import tomllib
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from typer.main import get_command

import lupi
import lupi_core
from lupi_catalogs.tap.settings import SERVICES
from lupi_core.protocol.variants import PAPER_EIGHT, VARIANTS
from lupi_flows.cli import app
from lupi_flows.settings import Settings
from lupi_flows.study.outputs import read_summary
from tests.catalogs.tap_service import TapService

ROOT = Path(__file__).parents[1]
TUTORIALS = ROOT / "docs/tutorials"
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md")), *sorted(TUTORIALS.glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page):
    """Give each example's language and text."""
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(script):
    return [shlex.split(line, comments=True) for line in script.replace("\\\n", "").splitlines()]


def run(page):
    """Run a page's examples in order, in this process, and give the names that they define."""
    names = {"__name__": "__main__"}
    for language, text in blocks(page):
        if language == "python":
            exec(compile(text, page, "exec"), names)
            continue
        for program, *arguments in commands(text):
            if program == "lupi":
                assert not app(arguments, standalone_mode=False)
            else:
                assert program in ("make", "source")
    return names


@pytest.fixture(scope="module")
def demo(tmp_path_factory, command):
    """A folder in which the command behind `make demo` has run."""
    folder = tmp_path_factory.mktemp("newcomer")
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PREFECT")}
    environment["PREFECT_HOME"] = str(folder / "prefect")
    arguments = re.search(r"/lupi (demo.*)", (ROOT / "Makefile").read_text())[1].split()
    (folder / "demo.txt").write_text(command(*arguments, cwd=folder, env=environment).stdout)
    return folder


def test_the_demo_runs_the_papers_eight_and_says_that_it_is_simulated(demo):
    summary = read_summary(demo / "demo/study")
    assert summary.simulated and list(summary.variants) == [*PAPER_EIGHT, "best"]
    assert max(scores.error.mean for scores in summary.variants.values()) < 0.15
    for said in ("demo.txt", "demo/study/report.html"):
        assert "simulated" in (demo / said).read_text().lower()


def test_the_readme_goes_from_a_table_to_labels(demo):
    with chdir(demo):
        labels = run(ROOT / "README.md")["labels"]
    galaxies = lupi.read_table(demo / "demo/galaxies.parquet")
    known = ~galaxies["kind"].mask
    for found in (labels, lupi.read_table(demo / "labels.fits")):
        assert found["objid"].tolist() == galaxies["objid"].tolist()
        assert np.mean(found["label"][known] == galaxies["kind"][known]) > 0.75
    redshifts = lupi.predict(demo / "redshifts", galaxies)["redshift_p50"]
    assert np.ma.median(abs(redshifts - galaxies["redshift"])) < 0.03


def test_the_demo_ends_on_taught_models_and_on_stated_figures_that_hold(demo):
    said = (demo / "demo.txt").read_text()
    alone, taught = map(float, re.findall(r"(?:photometry alone|and the spectra) +([\d.]+)%", said))
    assert taught < alone
    figures = re.findall(r"\(([\d.]+)% to ([\d.]+)%\) +([\d.]+)%", said)
    assert len(figures) == 2
    assert all(float(low) - 3 < float(truth) < float(high) + 3 for low, high, truth in figures)


def test_the_api_examples_run(demo):
    with chdir(demo):
        assert run(ROOT / "docs/api.md")["summary"].simulated


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    with chdir(folder):
        runpy.run_path(str(TUTORIALS / "simulate.py"))
    return folder


@pytest.fixture
def tutorial(simulated, tmp_path, monkeypatch):
    """Run one tutorial, beside nothing but the simulated tables."""
    monkeypatch.chdir(shutil.copytree(simulated, tmp_path / "out"))
    return lambda name: run(TUTORIALS / f"{name}.md")


def test_tutorial_own_table(tutorial):
    labels, written = tutorial("own-table")["labels"], lupi.read_table("labels.fits")
    assert written["p_elliptical"].tolist() == labels["p_elliptical"].tolist()
    summary = read_summary("model")
    assert summary.simulated and summary.model.error < 0.15
    bright = labels["objid"][labels["mag_r"] < 17.7]
    assert lupi.read_table("labels.hats")["objid"].tolist() == bright.tolist()


def test_tutorial_votes(tutorial):
    tutorial("votes")
    assert 1000 < lupi.read_table("catalogue.mrt")["pure_elliptical"].sum() < 2200
    assert read_summary("zoo").model.share_error < 0.3


def test_tutorial_faint_sample(tutorial):
    names = tutorial("faint-sample")
    found, held_out = names["found"], read_summary("deep").model.intervals["error"]
    assert held_out.high < names["error"] and found.error.low < names["error"] < found.error.high
    assert names["purity"] > 0.75 and "favour bright mag_r" in found.difference
    assert lupi.read_table("faint.fits")["pure_spiral"].sum() == found.pure["spiral"].rows > 1000


def test_tutorial_redshifts(tutorial):
    found = tutorial("redshifts")
    truth, written = found["unlabelled"]["true_redshift"], lupi.read_table("redshifts.fits")
    assert (
        0.6 < np.mean((written["redshift_p16"] < truth) & (truth < written["redshift_p84"])) < 0.76
    )
    assert np.mean(truth[found["distant"]["pure_above_0.7"]] > 0.7) > 0.8
    summary = read_summary("photoz")
    assert summary.forecast.scatter.value > summary.model.scatter
    assert "scores to expect" in Path("photoz/report.html").read_text()


def test_tutorial_few_labels(tutorial):
    found = tutorial("few-labels")
    assert [len(found[fit].heldout) for fit in ("first", "second")] == [30, 50]


def test_tutorial_spectra(tutorial):
    curves = tutorial("spectra")["result"].summary.curves
    loss = {(point.variant, point.control): point.score.mean for point in curves}
    assert loss["best", ""] < min(loss["best", "shuffled"], loss["soft-gmlvq", ""])


def test_tutorial_archives(tutorial, monkeypatch):
    rng = np.random.default_rng(0)
    red, g = rng.random(400) < 0.5, rng.uniform(15, 20, 400)
    sky = {"ra": rng.normal(150.1, 0.4, 400), "dec": rng.normal(2.2, 0.4, 400)}
    mine = pd.DataFrame(sky | {"kind": np.where(red, "red", "blue")})
    mine[:100].to_csv("mine.csv", index=False)
    for band, sign in (("bp", 1), ("g", 0), ("rp", -1)):
        sky[f"phot_{band}_mean_mag"] = g + sign * rng.normal(0.3 + 0.5 * red, 0.05)
    sources = pa.table(sky | {"source_id": 2**62 + 1 + np.arange(400)})
    with TapService({"gaiadr3.gaia_source": sources}) as mock:
        monkeypatch.setitem(SERVICES, "gaia", mock.url)
        tutorial("archives")
    asked = sorted(map(int, Path("ids.txt").read_text().split()))
    assert lupi.read_table("classes.csv")["dr7objid"].tolist() == asked and len(asked) > 30
    labels = lupi.read_table("labels.fits")
    truth = mine["kind"][np.asarray(labels["source_id"]) - 2**62 - 1]
    assert len(labels) > 150 and labels["label"].tolist() == truth.tolist()


def test_tutorial_new_method(tutorial):
    result = tutorial("new-method")["result"]
    assert list(result.summary.verdicts) == ["trusting"] and result.model is None


def test_every_tutorial_is_run():
    for page in set(TUTORIALS.glob("*.md")) - {TUTORIALS / "index.md"}:
        assert f"test_tutorial_{page.stem.replace('-', '_')}" in globals()


@each_page
def test_commands_and_settings_are_valid(page):
    for language, text in blocks(page):
        if language == "toml":
            Settings.model_validate(tomllib.loads(text))
        for words in commands(text) if language == "sh" else []:
            if words[:1] == ["lupi"]:
                command, arguments = get_command(app), words[1:]
                while hasattr(command, "commands"):
                    command = command.commands[arguments.pop(0)]
                end = arguments.index(">") if ">" in arguments else None
                command.make_context("lupi", arguments[:end])


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def quoted(page):
    """Give each name in code type, whole, and without the arguments of a call."""
    return set(re.findall(r"`([^`(\s]+)(?:\([^`]*\))?`", (ROOT / "docs" / page).read_text()))


def test_every_variant_estimator_and_function_is_documented():
    from lupi_catalogs.recipe.functions import NAMES

    tuned = {name for each in VARIANTS.values() for part in each.methods for name in part.default}
    assert {*VARIANTS, *tuned} - quoted("studies.md") == set()
    assert {*lupi.__all__, *lupi_core.__all__} - quoted("api.md") == set()
    assert set(NAMES) - quoted("recipes.md") == set()


@pytest.mark.parametrize(
    ("row", "constant", "unit"),
    [
        ("Columns of a table", "lupi_catalogs.tables.limits:MAX_COLUMNS", 1),
        ("A line of text", "lupi_catalogs.tables.limits:MAX_LINE_CHARACTERS", 1),
        ("Elements of an array", "lupi_catalogs.tables.limits:MAX_ARRAY_ELEMENTS", 1),
        ("Pixels of a", "lupi_catalogs.tables.limits:MAX_PIXELS", 1),
        ("The headers", "lupi_catalogs.tables.limits:MAX_FITS_HEADER_BYTES", 2**20),
        ("A format that is read whole", "lupi_catalogs.tables.limits:MAX_UNPACKED_BYTES", 2**20),
        ("An expression", "lupi_catalogs.recipe.expressions:MAX_LENGTH", 1),
        ("Definitions", "lupi_catalogs.recipe.view:MAX_DEFINITIONS", 1),
        ("Features", "lupi_flows.intake.recipes:MAX_FEATURES", 1),
        ("Bands", "lupi_catalogs.recipe.roles:MAX_BANDS", 1),
        ("Classes", "lupi_flows.targets.classes:MAX_CLASSES", 1),
        ("Labelled rows whose IDs", "lupi_flows.fitting.trained:MAX_STORED_IDS", 1),
        ("Labelled rows with which", "lupi_core.soft.taught:MOST_LABELS", 1),
        ("Rows to suggest", "lupi_flows.suggest.settings:MAX_COUNT", 1),
        ("A model file", "lupi_core.storage.archive:MAX_BYTES", 2**30),
        ("A settings file", "lupi_flows.settings:MOST_BYTES", 10**6),
    ],
)
def test_the_stated_limits_are_the_real_ones(row, constant, unit):
    stated = re.search(rf"\| {row}[^|]*\| ([\d,]+)", (ROOT / "docs/limits.md").read_text())[1]
    assert int(stated.replace(",", "")) * unit == pkgutil.resolve_name(constant)
