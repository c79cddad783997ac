import base64
import csv
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from sklearn.metrics import precision_recall_fscore_support

import lupi
from lupi_core.evaluation.intervals import Gain, Interval
from lupi_core.protocol.variants import VARIANTS
from lupi_flows.cli.learning import print_summary
from lupi_flows.fitting.heldout import SCORED_ROWS
from lupi_flows.report import REPORT_FILES, methods, words
from lupi_flows.report.figures.style import legible
from lupi_flows.report.latex import as_latex, escaped
from lupi_flows.report.page import MAIN_FIGURE
from lupi_flows.report.references import REFERENCES, SURVEYS
from lupi_flows.report.sections import sections_of
from lupi_flows.report.summary import CurvePoint, write_summary
from lupi_flows.report.tables.table import Column, Table
from lupi_flows.run.run import redraw_report
from lupi_flows.study.outputs import read_summary

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "study-folder-format-1" / "study"
CLASSES = ["<script>alert(1)</script>", "=1+1 $\\input{x}$ & 50%", "[_渦巻 Hβ] #~^"]
FEATURE, VARIANT, TABLE = "<b>$u_g$ é", "@mine <i>}", "<u>a_b & c.parquet"
DEFAULT = 'the default model ("best")'


class Page(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed((folder / "report.html").read_text(encoding="utf-8"))
        self.text = " ".join("".join(self.texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


def read_csv(folder, name):
    with (folder / "tables" / f"{name}.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def tables_of(summary):
    tables = (make(summary) for each in sections_of(summary).values() for make in each.tables)
    return {table.name: table for table in tables}


def galaxies(n, seed):
    """Simulated rows, of which only the bright are labelled."""
    rng = np.random.default_rng(seed)
    code = np.arange(n) % 3
    table = pd.DataFrame({"objid": 587727178986356823 + seed * n + np.arange(n)})
    table[["ra", "dec", "size", "mag_r"]] = rng.uniform([0, -9, 0, 14], [360, 9, 1, 18], (n, 4))
    table["colour"], table["line"] = code + rng.normal(size=(2, n)) * [[0.4], [0.1]]
    table["kind"] = pd.Series(np.array(["disc", "odd", "round"])[code]).where(table["mag_r"] < 17)
    return table


@pytest.fixture(scope="module")
def trained():
    result = lupi.train(galaxies(600, 0), "kind", ["colour", "size", "mag_r"], tune=False)
    assert result.report.exists()
    return result


@pytest.fixture(scope="module")
def studied(tmp_path_factory):
    """A study in which every name is awkward."""
    path = tmp_path_factory.mktemp("table") / TABLE
    table = galaxies(300, 1).rename(columns={"size": FEATURE})
    table["kind"] = table["kind"].map(dict(zip(["disc", "odd", "round"], CLASSES, strict=True)))
    table.to_parquet(path)
    own = lupi.Variant(VARIANT, VARIANTS["knn"].learner, description="<em>Mine</em>", cites=("a}",))
    result = lupi.study(
        path, "kind", ["colour", FEATURE, "mag_r"], ["line"],
        variants=["gmlvq", "knn-mf-tb", own], where="ra < 350 AND '<s>' <> '%'",
        splits=2, tune=False, label_curve=[30], spectra_curve=[0.5],
    )  # fmt: skip
    return result.summary


@pytest.fixture(scope="module")
def study_folder(studied, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    sources = list(SURVEYS)
    redraw_report(folder, studied.model_copy(update={"simulated": True, "sources": sources}))
    return folder


def judged(summary, verdicts, curve=(), **settings):
    """The same study, as if it had come to these verdicts."""
    gain = Gain(mean=0.02, low=0.01, high=0.03, detectable=0.015)
    gains = {"baseline": gain, "shuffled": gain}
    point = {"curve": "labels", "variant": "best", "control": "", "score": Interval(mean=0.2)}
    return summary.model_copy(
        update={
            "verdicts": verdicts,
            "gains": dict.fromkeys(verdicts, gains),
            "curves": [CurvePoint(**point, gains=gains, **each) for each in curve],
            "settings": summary.settings.model_copy(update=settings),
        }
    )


NO_GAIN = "no measurable gain"
AT_30 = {"value": 30, "verdict": "helped", "worth_labels": 84}
AT_100 = {"value": 100, "verdict": "helped", "worth_labels": 1500, "worth_more": True}


@pytest.mark.parametrize(
    ("verdicts", "curve", "expected"),
    [
        ({"a": "helped", "b": "hurt", "best": "helped"}, [], f"helped a and {DEFAULT}."),
        ({"a": NO_GAIN}, [], "gave no measurable gain."),
        ({"a": "hurt", "b": "hurt"}, [], "hurt a and b."),
        ({"a": NO_GAIN, "b": "hurt"}, [], "gave no measurable gain, and hurt b."),
        ({"best": NO_GAIN}, [{"value": 30, "verdict": NO_GAIN}], "gave no measurable gain."),
        (
            {"best": NO_GAIN},
            [AT_100, AT_30],
            "helped with few labels: 30 labels with the spectra are worth about 84 labels without.",
        ),
        (
            {"best": "hurt"},
            [AT_100],
            "helped with few labels: 100 labels with the spectra are worth more than 1,500 labels "
            f"without. With all the labels, they hurt {DEFAULT}.",
        ),
        (
            {"best": "helped"},
            [AT_30 | {"worth_labels": 746}],
            f"helped {DEFAULT}. With few labels, 30 labels with the spectra are worth about 750 "
            "labels without.",
        ),
        (
            {"best": NO_GAIN},
            [AT_30 | {"worth_labels": 30}],
            f"helped with few labels: {DEFAULT} gains with 30 of them.",
        ),
    ],
)
def test_the_headline_says_what_the_verdicts_were(studied, verdicts, curve, expected):
    assert words.headline(judged(studied, verdicts, curve)) == f"The spectra {expected}"


def test_a_study_that_could_not_judge_says_why(studied):
    asked = {"variants": ["knn-mf-tb"], "tune": False, "label_curve": [30], "splits": 1}
    result = lupi.study(galaxies(120, 0), "kind", ["colour", "size"], ["line"], **asked)
    one_split = result.summary
    assert words.headline(one_split) == "One split cannot tell whether the spectra helped."
    assert one_split.gains and not one_split.verdicts and result.model.origin["verdict"] is None
    assert not any(point.verdict for point in one_split.curves)
    assert "95%" not in tables_of(one_split)["results"].caption
    assert NO_GAIN not in f"{result} {tables_of(one_split)} {methods.paragraph(one_split)}"
    assert words.headline(judged(studied, {}, controls=False)).endswith("controls were not run.")


def test_an_earlier_study_of_one_split_is_read_without_its_verdicts(studied, tmp_path):
    write_summary(tmp_path, judged(studied, {"a": NO_GAIN}, splits=1))
    assert read_summary(tmp_path).verdicts == {}


def test_the_label_curve_is_suggested_only_where_it_could_add_something(studied):
    def suggests(*arguments):
        return "--label-curve" in " ".join(words.findings(judged(studied, *arguments)))

    assert suggests({"a": NO_GAIN}) and suggests({"a": "hurt"})
    assert not suggests({"a": "helped"}) and not suggests({})
    assert not suggests({"a": NO_GAIN}, [{"value": 30, "verdict": NO_GAIN}])


def test_log_loss_is_never_in_percent_or_points(studied):
    summary = judged(studied, {"knn-mf-tb": "helped", "b": NO_GAIN}, [AT_30], goal="log_loss")
    said = " ".join(words.findings(summary))
    assert "gained 0.020 (0.010 to 0.030) in log loss" in said
    assert "Gains under 0.015 in log loss" in said
    assert "points" not in said and "% log loss" not in said
    assert words.results_table(summary)[1]["gain"] == "+0.020"


def test_the_test_rows_are_named_when_they_were_chosen(studied):
    first = words.findings(judged(studied, {}, test_where="dec > 0"))[0]
    assert f"tested on the {studied.rows.n_test} labelled rows where dec > 0" in first


def test_training_leads_with_its_error_and_then_the_selection_warning(trained, capsys):
    held, summary = trained.heldout, trained.summary
    error, headline = (held["label"] != held["truth"]).mean(), words.headline(summary)
    interval = r"\(95% interval [\d.]+ to [\d.]+\)"
    assert re.fullmatch(
        f"Too little is known of the {summary.selection.unlabelled} unlabelled rows to give a "
        "figure. "
        f"The held-out error is {error:.2%} {interval} on {len(held)} rows.",
        headline,
    )
    warning = summary.forecast.difference
    assert "label some with mag_r above 17" in warning
    print_summary(summary, trained.folder)
    for output in (capsys.readouterr().out, repr(trained), Page(trained.folder).text):
        assert f"{headline} {warning}" in " ".join(output.split())
        assert "verdict" not in output.lower()


def test_a_study_puts_the_selection_warning_after_its_model_and_claims_no_best(studied):
    saved = studied.model.model_copy(update={"variant": "best"})
    said = words.findings(studied.model_copy(update={"model": saved}))
    before = said[said.index(studied.forecast.difference) - 2]
    assert before.startswith('The saved model is lupi\'s default (the variant named "best"')
    assert f"its error is {saved.error:.2%}" in before


@pytest.mark.parametrize(
    ("labelled", "expected"),
    [(SCORED_ROWS + 1, "come from a sample of"), (SCORED_ROWS, "which lack a feature")],
)
def test_scores_of_fewer_rows_than_were_labelled_say_why(trained, labelled, expected):
    summary = trained.summary.model_copy(deep=True)
    assert expected not in " ".join(words.findings(summary))
    summary.rows.counts["labelled"] = labelled
    assert expected in " ".join(words.findings(summary))


def test_a_class_that_is_never_predicted_is_named(trained):
    summary = trained.summary.model_copy(deep=True)
    assert "never predicted" not in " ".join(words.findings(summary))
    summary.model.confusion = [[90, 0, 1], [3, 0, 2], [0, 0, 80]]
    assert "The model never predicted odd." in words.findings(summary)


def test_an_evaluation_says_if_it_met_training_rows_and_what_recalibrating_did(trained):
    again = lupi.evaluate(trained.model, galaxies(600, 0)).summary
    assert words.headline(again).endswith(", but it may have been trained on them.")
    fresh = lupi.evaluate(trained.model, galaxies(600, 2), recalibrate=True)
    assert ". The model's error is " in words.headline(fresh.summary)
    assert "trained on" not in words.headline(fresh.summary)
    before, after = (scores["log_loss"] for _, scores in fresh.summary.recalibration)
    assert f"the log loss from {before:.3f} to {after:.3f}" in Page(fresh.report.parent).text
    assert (fresh.folder / MAIN_FIGURE).exists()


def test_votes_are_set_against_the_mean_probability():
    x = np.linspace(0, 1, 200)
    table = pd.DataFrame({"x": x, "yes": x**2, "no": 1 - x**2})
    result = lupi.train(table, features=["x"], votes={"a": "yes", "b": "no"}, tune=False)
    held, said = result.heldout, repr(result)
    assert f"a {np.mean(x**2):.1%} against {held['p_a'].mean():.1%}" in said
    rms = np.sqrt(np.mean((held["p_a"] - x[held["row"]] ** 2) ** 2))
    assert f"an rms error of {rms:.3f}" in said


def test_the_tables_agree_with_the_held_out_predictions(trained):
    held, folder = trained.heldout, trained.folder
    purity, completeness, *_ = precision_recall_fscore_support(held["truth"], held["label"])
    classes = pd.read_csv(folder / "tables/classes.csv")
    assert np.allclose(classes[["Purity %", "Completeness %"]].T / 100, [purity, completeness])
    assert (classes["Purity % low"] < classes["Purity %"]).all()
    for cut in read_csv(folder, "thresholds"):
        sample = held[held[f"p_{cut['Class']}"] >= float(cut["Threshold"])]
        assert float(cut["Purity %"]) == pytest.approx(
            100 * np.mean(sample["truth"] == cut["Class"])
        )
    worst = read_csv(folder, "mistakes")[0]
    (row,) = held[held["objid"] == int(worst["ID"])].itertuples()
    assert (worst["True class"], worst["Called"]) == (row.truth, row.label) != (row.label,) * 2
    assert float(worst["Dec"]) == pytest.approx(row.dec, abs=1e-6)
    link = next(attributes["href"] for tag, attributes in Page(folder).tags if tag == "a")
    assert f"ra={round(row.ra, 6)}&dec={round(row.dec, 6)}&" in link
    shares = [float(row["Share %"]) for row in read_csv(folder, "prototypes")]
    assert sum(shares) == pytest.approx(100) and min(shares) > 0


def test_a_purity_is_within_reach_just_when_a_lower_bound_reaches_it(trained):
    rows, classes = read_csv(trained.folder, "pure_samples"), trained.summary.model.classes
    assert {row["Within reach"] for row in rows} >= {"no", "the highest"}
    for row in rows:
        cuts, asked = (
            classes[trained.model.classes.index(row["Class"])].cuts,
            float(row["Asked for"]),
        )
        sure = [cut.threshold for cut in cuts if cut.least_purity >= asked]
        assert (row["Threshold"] and float(row["Threshold"])) == min(sure, default="")
        if row["Within reach"] == "the highest":
            assert max(cut.least_purity for cut in cuts) < asked + 0.001


def test_the_page_needs_no_other_file(study_folder):
    page = Page(study_folder)
    for attributes in (attributes for tag, attributes in page.tags if tag != "a"):
        for name in {"src", "href"} & attributes.keys():
            assert attributes[name].startswith("data:")
    assert not re.search(r"http|url\(|@import", page.text)
    shown = {base64.b64decode(a["src"].split(",")[1]) for tag, a in page.tags if tag == "img"}
    assert shown == {path.read_bytes() for path in study_folder.glob("figures/*.png")}


def test_every_file_of_a_report_is_declared_without_loading_matplotlib(study_folder):
    files = (path for path in study_folder.rglob("[!.]*") if path.is_file())
    written = {path.relative_to(study_folder).as_posix() for path in files}
    assert written <= set(REPORT_FILES) and len(written) > len(REPORT_FILES) / 2
    program = "import sys, lupi_flows.report.words; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_pdf_figures_embed_fonts_that_journals_accept(study_folder):
    for content in map(Path.read_bytes, study_folder.glob("figures/*.pdf")):
        assert content.startswith(b"%PDF-") and b"/FontFile" in content and b"/Type3" not in content


def test_names_stay_text_in_the_page_and_in_csv(study_folder):
    page = Page(study_folder)
    for name in (*CLASSES, FEATURE, VARIANT, TABLE, "'<s>' <> '%'", "<em>Mine</em> (a})"):
        assert name in page.text
    assert not {tag for tag, _ in page.tags} & {"script", "i", "u", "s", "em"}
    defused = [CLASSES[0], f"'{CLASSES[1]}", CLASSES[2]]
    assert [row["Class"] for row in read_csv(study_folder, "classes")] == defused
    assert read_csv(study_folder, "results")[2]["Variant"] == f"'{VARIANT}"


def test_a_name_in_a_figure_is_drawn_or_spelt_out():
    assert legible("Hβ $x$ звезда") == "Hβ $x$ звезда"
    assert legible("a\x07\U000f0000") == "a[U+0007][U+F0000]"
    assert legible("x" * 99 + "_1") != legible("x" * 99 + "_2") and len(legible("x" * 99)) < 30


def test_names_stay_text_in_latex(study_folder):
    assert escaped(r"\a_b{50%} & $c^~$ #1--2 [Hβ]") == (
        r"\textbackslash{}a\_b\{50\%\} \& \$c\textasciicircum{}\textasciitilde{}\$ \#1-{}-2 "
        r"{[}H\ensuremath{\beta}{]}"
    )
    for name in ("tables/classes.tex", "tables/confusion.tex", "paper/methods.tex"):
        text = (study_folder / name).read_text(encoding="utf-8")
        assert all(escaped(name) in text for name in CLASSES) and "渦巻" in text
        assert "\\input" not in text


def test_latex_gives_an_interval_as_offsets_and_an_exponent_as_a_power():
    columns = [Column("Name"), Column("Gain", "+.1f", 100), Column("Mass", ",.4g")]
    rows = [["a", Interval(mean=-0.01, low=-0.04, high=0.01), 2.5e10], ["b", None, 1234]]
    latex = as_latex(Table("t", "", columns, rows))
    assert r"a & $-1.0^{+2.0}_{-3.0}$ & $2.5\times10^{10}$" in latex
    assert "b & -- & $1{,}234$" in latex


@pytest.mark.parametrize("engine", ["pdflatex", "xelatex"])
def test_the_latex_and_bibtex_compile(study_folder, tmp_path, engine):
    if not all(map(shutil.which, (engine, "bibtex"))):
        pytest.skip(f"needs {engine} and bibtex")
    shutil.copytree(study_folder, tmp_path, dirs_exist_ok=True)
    every_work = "".join(work.bibtex(key) for key, work in REFERENCES.items())
    (tmp_path / "all.bib").write_text(every_work)
    lines = [
        r"\documentclass{article}\usepackage{natbib}\textwidth=17.5cm\begin{document}",
        *(rf"\input{{{p.parent.name}/{p.name}}}" for p in study_folder.rglob("*.tex")),
        *(escaped(chr(point) * 2) + "\n" for point in range(0x400)),
        r"\nocite{*}\bibliographystyle{plainnat}\bibliography{all}\end{document}",
    ]
    (tmp_path / "main.tex").write_text("\n".join(lines), encoding="utf-8")
    latex = [engine, "-no-shell-escape", "-halt-on-error", "-interaction=nonstopmode", "main"]
    for command in (latex, ["bibtex", "main"], latex):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
        assert done.returncode == 0, done.stdout[-1000:]
    assert (tmp_path / "main.bbl").read_text().count(r"\bibitem") == len(REFERENCES)


def test_the_bibliography_holds_just_what_the_methods_cite(study_folder, trained):
    def keys(folder):
        cited = re.findall(r"\\citep{(.*?)}", (folder / "paper/methods.tex").read_text("utf-8"))
        listed = re.findall(r"@\w+{(.*),", (folder / "paper/references.bib").read_text())
        assert set(listed) == set(",".join(cited).split(","))
        return set(listed)

    assert keys(study_folder) >= {"fouad2013", "nadeau2003", "lintott2011", "abazajian2009"}
    assert not keys(trained.folder) & {"fouad2013", "nadeau2003", "lintott2011"}
    assert {key for variant in VARIANTS.values() for key in variant.cites} <= REFERENCES.keys()


def test_the_methods_are_filled_in_from_the_run(studied):
    text, rows = " ".join(map(str, methods.paragraph(studied))), studied.rows
    assert f"2 stratified random splits, of {rows.n_train} labelled rows for training" in text
    assert "Variant gmlvq was prototypes of each class" in text and "with 30 labels" in text
    assert f"5-fold cross-validation on {studied.model.rows} rows its error was" in text


def test_simulated_data_is_marked_in_every_file(study_folder, trained):
    for folder, marked in ((study_folder, True), (trained.folder, False)):
        for name in REPORT_FILES:
            if (path := folder / name).exists() and path.suffix not in (".png", ".pdf"):
                text = Page(folder).text if path.suffix == ".html" else path.read_text("utf-8")
                assert bool(re.search('SIMULATED DATA|"simulated"', text)) == marked, name
        for path in folder.glob("figures/*.png"):
            corner = imread(path)[-40:, :200, :3]
            assert np.isclose(corner, [176 / 255, 0, 32 / 255], atol=0.02).all(2).any() == marked


def test_a_format_1_folder_is_drawn_with_its_confusion_for_a_mean_split(tmp_path):
    folder = Path(shutil.copytree(FORMAT_1, tmp_path / "study"))
    redraw_report(folder, read_summary(folder))
    assert "The spectra gave no measurable gain." in Page(folder).text
    counts = pd.read_csv(folder / "tables/confusion.csv").filter(like="Called")
    assert counts.to_numpy().sum() == 30


def test_a_hundred_classes_and_hundreds_of_features_are_drawn(trained, tmp_path):
    summary = trained.summary.model_copy(deep=True)
    rows, model, portrait = summary.rows, summary.model, summary.portrait
    rows.classes, rows.class_sizes = list(range(100)), list(range(2, 102))
    model.classes, model.reliability = (model.classes * 34)[:100], (model.reliability * 34)[:100]
    model.confusion = np.eye(100, dtype=int).tolist()
    rows.columns.features, portrait.relevances = [f"f{n}" for n in range(300)], [1 / 300] * 300
    for prototype in portrait.prototypes:
        prototype.typical = prototype.typical * 100
    redraw_report(tmp_path, summary)
    assert "Only the 8 largest classes are drawn." in Page(tmp_path).text
    assert len(read_csv(tmp_path, "classes")) == 100
    assert "f299" in read_csv(tmp_path, "prototypes")[0]
    latex = (tmp_path / "tables/confusion.tex").read_text()
    assert max(line.count("&") for line in latex.splitlines()) < 12 and "Called 99" in latex


def test_one_feature_and_six_rows_are_drawn():
    table = pd.DataFrame({"x": [0, 1, 2, 3, 4, 5.0], "kind": [*"aababb"], "mag_r": [1, 2] * 3})
    result = lupi.train(table, "kind", ["x"], tune=False)
    assert "on 6 rows" in Page(result.report.parent).text
    assert "yes" not in [row[2] for row in tables_of(result.summary)["pure_samples"].rows]
