"""An input that changes, an output that is a URL, a private output, and an edited sheet."""

import os
import stat

import numpy as np
import pandas as pd
import pytest
from astropy.table import Table

import lupi
from lupi_catalogs import CatalogError, open_table
from lupi_core import save_model
from lupi_flows.predict import pieces
from lupi_flows.predict.settings import PredictSettings
from lupi_flows.predict.stage import run_predict

pytestmark = pytest.mark.usefixtures("blank_figures")

X = np.random.default_rng(0).normal(size=120)
ROWS = pd.DataFrame({"objid": np.arange(120), "x": X, "kind": np.where(X > 0, "high", "low")})
ROWS.loc[80:, "kind"] = None
ROLES = ["--label", "kind", "--features", "x"]
COMMANDS = {
    "train": ["train", "t.parquet", *ROLES],
    "study": ["study", "t.parquet", *ROLES, "--variants", "knn", "--splits", 2, "--no-controls"],
    "evaluate": ["evaluate", "model.lupi", "other.parquet"],
    "predict": ["predict", "model.lupi", "t.parquet"],
    "suggest": ["suggest", "model.lupi", "t.parquet", "--count", 5],
    "import": ["catalog", "import", "t.parquet"],
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    file = tmp_path_factory.mktemp("trained") / "model.lupi"
    save_model(lupi.train(ROWS, label="kind", features=["x"]).model, file)
    return file


@pytest.fixture
def run(cli, model, client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ROWS.to_parquet("t.parquet", row_group_size=30)
    ROWS.assign(objid=ROWS.objid + 500, x=X + 0.01).to_parquet("other.parquet")
    (tmp_path / "model.lupi").write_bytes(model.read_bytes())

    def run(command, out, *more, check=False):
        cluster = ["--scheduler", client.scheduler.address] if command == "study" else []
        return cli(*COMMANDS[command], "--out", out, *cluster, *more, check=check)

    return run


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_stops_if_its_input_changes(run, command, tmp_path, monkeypatch):
    kind = type(open_table("t.parquet"))

    def open_then_replace(self, source, opened=kind.__init__):
        opened(self, source)
        pd.read_parquet(source)[::-1].to_parquet(source, row_group_size=30, index=False)

    monkeypatch.setattr(kind, "__init__", open_then_replace)
    done = run(command, "out")
    assert done.returncode == 1 and "changed while lupi was using it" in done.stderr
    assert not (tmp_path / "out").is_file() and not list(tmp_path.glob("out/*.json"))


def test_percentiles_and_inspect_stop_too(cli, client, tmp_path, monkeypatch):
    ROWS.to_parquet(file := tmp_path / "t.parquet")
    kind = type(open_table(file))

    def open_then_touch(self, source, opened=kind.__init__):
        opened(self, source)
        os.utime(source, (0, file.stat().st_mtime + 1))

    monkeypatch.setattr(kind, "__init__", open_then_touch)
    percentiles = [
        "percentiles",
        "--columns",
        "x",
        "--q",
        "50",
        "--scheduler",
        client.scheduler.address,
    ]
    for command in (percentiles, ["inspect"]):
        assert "changed while" in cli(*command, file, check=False).stderr


@pytest.mark.parametrize("name", ["t.csv", "t.fits", "t.ecsv", "t.vot", "t.parquet"])
def test_a_change_is_noticed_in_any_format_even_with_the_same_size_and_date(tmp_path, name):
    form = {"format": "votable"} if name == "t.vot" else {}
    Table({"x": [1, 2, 3]}).write(path := tmp_path / name, **form)
    before, table = path.stat(), open_table(path)
    Table({"x": [3, 2, 1]}).write(path, overwrite=True, **form)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(CatalogError, match="changed while"):
        list(table.batches(["x"]))


def test_labels_never_mix_two_files(model, tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_ROWS", 30)
    source, out = tmp_path / "t.parquet", tmp_path / "p.parquet"
    ROWS.to_parquet(source, row_group_size=30)

    def replace_halfway(step, done, total):
        if (step, done) == ("Labelling", 2):
            ROWS[::-1].to_parquet(source, row_group_size=30, index=False)

    with pytest.raises(CatalogError, match="changed while"):
        run_predict(model, source, out, PredictSettings(), None, replace_halfway)
    assert not out.exists()
    lupi.predict(model, source, out=out)
    assert pd.read_parquet(out).objid.tolist() == ROWS.objid[::-1].tolist()


@pytest.mark.parametrize("url", ["file://{}/x", "memory://b/x"])
def test_a_url_is_refused_as_an_output(run, cli, url, tmp_path):
    url, before = url.format(tmp_path), set(tmp_path.iterdir())
    for done in [*(run(command, url) for command in COMMANDS), cli("init", url, check=False)]:
        assert done.returncode == 1 and "cannot write to a URL" in done.stderr
    with pytest.raises(lupi.LupiError, match="cannot write to a URL"):
        lupi.train(ROWS, label="kind", features=["x"], out=url)
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize("command", ["predict", "suggest", "import"])
def test_a_rewritten_output_keeps_its_mode(run, command, tmp_path):
    run(command, out := tmp_path / "out", check=True)
    files = [file for file in (out, *out.rglob("*.*")) if file.is_file() and file.name != ".lock"]
    earlier = {file: file.stat().st_ino for file in files}
    for file in files:
        file.chmod(0o600)
    run(command, out, check=True)
    assert any(file.stat().st_ino != inode for file, inode in earlier.items())
    assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}


def test_a_sheet_is_replaced_only_as_lupi_left_it(run, tmp_path):
    sheet = tmp_path / "next.csv"
    run("suggest", sheet, check=True)
    run("suggest", sheet, "--seed", 1, check=True)
    sheet.write_text(edited := sheet.read_text() + "my labels\n")
    assert "has changed since lupi wrote it" in run("suggest", sheet).stderr
    assert sheet.read_text() == edited
    assert "lupi did not write it" in run("suggest", sheet.rename("mine.csv")).stderr
