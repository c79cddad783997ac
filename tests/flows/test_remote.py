"""Tables on web servers and in lazy frames, and the secrets of URLs."""

import json
import shutil
import traceback
import zipfile

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

import lupi
from lupi_catalogs import CatalogError, open_table
from lupi_core import save_model
from lupi_flows.predict import pieces
from lupi_flows.predict.settings import PredictSettings
from lupi_flows.predict.stage import run_predict
from tests.web import TOKEN, serving

pytestmark = pytest.mark.usefixtures("blank_figures")

RANDOM = np.random.default_rng(0)
ROWS = pd.DataFrame({"objid": 2**60 + np.arange(120), "x": RANDOM.normal(size=120)})
ROWS["kind"] = np.where(ROWS.x + RANDOM.normal(0, 0.3, 120) > 0, "high", "low")


@pytest.fixture(scope="module")
def model():
    return lupi.train(ROWS, label="kind", features=["x"]).model


@pytest.fixture(scope="module")
def expected(model):
    return lupi.predict(model, ROWS)


@pytest.fixture
def server(tmp_path):
    (folder := tmp_path / "served").mkdir()
    ROWS.to_parquet(folder / "t.parquet", row_group_size=30)
    ROWS.to_csv(folder / "t.csv.gz", index=False)
    with serving(folder) as server:
        yield server


def as_hats(folder, suffix=".parquet"):
    """Two partitions, east and west, with a wide column that no model needs."""
    footers = []
    for pixel, rows in enumerate([ROWS[:60], ROWS[60:]]):
        name = f"Norder=0/Dir=0/Npix={pixel}" + {"/": "/part.parquet"}.get(suffix, suffix)
        (file := folder / "dataset" / name).parent.mkdir(parents=True, exist_ok=True)
        wide = [RANDOM.bytes(30_000) for _ in range(60)]
        rows.assign(ra=45.0 + 90 * pixel + rows.x, dec=30.0, wide=wide).to_parquet(file)
        footers.append(pq.read_metadata(file))
        footers[-1].set_file_path(name)
    pq.write_metadata(pq.read_schema(file), folder / "dataset/_metadata", footers)
    properties = f"hats_col_ra=ra\nhats_col_dec=dec\nhats_npix_suffix={suffix}\n"
    (folder / "hats.properties").write_text(properties)


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("name", ["t.parquet", "t.csv.gz", "sky", "folders/"])
def test_a_url_gives_the_local_result(server, model, expected, name, ranges):
    as_hats(server.folder / "sky")
    as_hats(server.folder / "folders", "/")
    server.ranges = ranges
    found = lupi.predict(model, server.url(name)).to_pandas()
    assert_frame_equal(found[["objid", "p_high"]], expected[["objid", "p_high"]])


def test_only_the_columns_and_partitions_needed_are_fetched(server, model):
    as_hats(server.folder / "sky")

    def fetched(**options):
        server.sent.clear()
        found = lupi.predict(model, server.url("sky"), **options)
        sizes = [sum(n for name, n in server.sent if f"={pixel}." in name) for pixel in (0, 1)]
        return len(found), [size > 1_000_000 for size in sizes]

    assert fetched() == (120, [False, False])
    assert fetched(keep=["wide"]) == (120, [True, True])
    assert fetched(keep=["wide"], where="RA BETWEEN 100 AND 200 AND dec > -5") == (
        60,
        [False, True],
    )
    assert fetched(keep=["wide"], where="ra < 100") == (60, [True, False])


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ("ra > 100 OR dec > 0", 120),
        ("NOT (ra > 100 AND dec > 0)", 60),
        ("ra NOT BETWEEN 100 AND 200", 60),
        ("(100 < ra) AND (ra < dec + 200)", 60),
        ("dec >= 30 AND dec <= 30", 120),
        ("dec > 40", 0),
    ],
)
def test_no_row_that_meets_a_cut_is_skipped(model, tmp_path, where, rows):
    as_hats(tmp_path / "sky")
    found = lupi.predict(model, tmp_path / "sky", where=where, out=tmp_path / "labels.hats")
    assert (found.rows, found.filtered) == (rows, 120 - rows)


def test_a_resumed_run_takes_no_partition_from_a_run_with_other_settings(model, tmp_path):
    as_hats(sky := tmp_path / "sky")

    def stop(step, done, total):
        if (step, done) == ("Labelling", 1):
            raise KeyboardInterrupt

    for where in ("x > 0", "x < 0"):
        with pytest.raises(KeyboardInterrupt):
            run_predict(model, sky, tmp_path / "l.hats", PredictSettings(where=where), None, stop)
    lupi.predict(model, sky, where="x > 0", out=tmp_path / "l.hats")
    assert lupi.read_table(tmp_path / "l.hats")["objid"].tolist() == ROWS.objid[ROWS.x > 0].tolist()


def test_a_cut_on_a_redefined_position_skips_nothing(model, tmp_path):
    as_hats(tmp_path)
    assert len(lupi.predict(model, tmp_path, define={"ra": "ra - 360"}, where="ra < 0")) == 120


def test_a_real_hats_catalogue_is_labelled_by_workers(shared, cli, client, tmp_path):
    source = shared / "data/hats_delve"
    rows = lupi.read_table(source)[::90].to_pandas()
    band = next(name for name in rows if "MAG" in name)
    rows["kind"] = np.where(rows[band] > rows[band].median(), "faint", "bright")
    save_model(lupi.train(rows, label="kind", features=[band]).model, tmp_path / "m")
    with serving(source.parent) as server:
        options = ["--out", tmp_path / "labels.hats", "--scheduler", client.scheduler.address]
        cli("predict", tmp_path / "m", server.url("hats_delve"), *options)
    found, local = lupi.read_table(tmp_path / "labels.hats"), lupi.predict(tmp_path / "m", source)
    assert len(found) == 18_423 and found["label"].tolist() == local["label"].tolist()


def test_no_file_or_message_holds_a_secret(cli, server, tmp_path, caplog):
    url, out = server.url("t.parquet"), tmp_path / "out"
    runs = [
        cli("train", url, "--label", "kind", "--features", "x", "--out", out / "m"),
        cli("predict", out / "m", url, "--out", out / "labels.fits", "--separator", ","),
        cli("suggest", out / "m", url, "--out", out / "next.ecsv", check=False),
        cli("inspect", server.url("t.csv.gz")),
        cli("catalog", "import", url, "--join", url, "--id", "objid", "--out", out / "c"),
        cli("train", url, "--label", "nothing", "--features", "x", "--out", out, check=False),
        cli("predict", url, url, "--out", out / "p.csv", check=False),
    ]
    assert not caplog.text.count(TOKEN) and "bs4" not in caplog.text
    assert TOKEN not in "".join(run.stdout + run.stderr for run in runs)
    for file in filter(lambda path: path.is_file(), out.rglob("*")):
        assert TOKEN.encode() not in file.read_bytes() + bytes(file), file
    with zipfile.ZipFile(out / "m/model.lupi") as archive:
        assert TOKEN.encode() not in archive.read("model.json")
    assert json.loads((out / "m/summary.json").read_text())["table"] == "t.parquet"
    assert TOKEN not in repr(open_table(url).pieces(10))


def test_a_failure_is_named_and_a_passing_one_is_retried(server, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    server.failures = [503]
    assert len(lupi.read_table(server.url("t.parquet"))) == 120
    with serving(server.folder) as stopped:
        pass
    for url, cause in [
        (server.url("absent.parquet"), "404"),
        (server.url("t.parquet").replace("token", "other"), "403"),
        (stopped.url("t.parquet"), "refused"),
    ]:
        with pytest.raises(CatalogError, match=cause) as raised:
            open_table(url)
        assert TOKEN not in "".join(traceback.format_exception(raised.value))


def test_a_run_resumes_with_a_new_token_but_not_with_a_new_file(
    server, model, tmp_path, monkeypatch
):
    monkeypatch.setattr(pieces, "PIECE_ROWS", 30)
    url, out = server.url("t.parquet"), tmp_path / "p.parquet"

    def run(url, stop_at=None):
        steps = []

        def progress(step, done, total):
            steps.extend([done] if step == "Labelling" else [])
            if steps[-1:] == [stop_at]:
                raise KeyboardInterrupt

        run_predict(model, url, out, PredictSettings(), None, progress)
        return steps[0], pd.read_parquet(out).objid.tolist()

    for rows, kept in ((ROWS, 2), (ROWS[::-1], 0)):
        with pytest.raises(KeyboardInterrupt):
            run(url, stop_at=2)
        if not kept:
            rows.to_parquet(server.folder / "t.parquet", row_group_size=30, index=False)
        assert run(f"{url}&renewed=1") == (kept, rows.objid.tolist())


def test_a_catalogue_of_lupis_is_read_from_a_url(cli, server, tmp_path):
    cli("catalog", "import", server.url("t.csv.gz"), "--label", "kind", "--out", tmp_path / "c")
    shutil.copytree(tmp_path / "c", server.folder / "c")
    assert open_table(server.url("c")).roles.label == "kind"


def test_polars_frames_give_polars(model, expected):
    frame = pl.from_pandas(ROWS).with_columns(pl.col("kind").cast(pl.Categorical))
    # Computing this column would raise.
    lazy = frame.lazy().with_columns(unused=pl.col("kind").cast(pl.String).cast(pl.Int8))
    for table in (frame, lazy):
        found = lupi.predict(model, table)
        assert isinstance(found, pl.DataFrame)
        assert_frame_equal(found.to_pandas()[["objid", "p_high"]], expected[["objid", "p_high"]])
    trained = lupi.train(lazy, label="kind", features=["x"])
    assert lupi.predict(trained.model, ROWS).p_high.tolist() == expected.p_high.tolist()
    assert isinstance(trained.heldout, pl.DataFrame)


def test_a_dask_frame_is_computed_a_part_at_a_time(model, expected):
    asked = []

    def read(start, columns=None):
        asked.append((start, columns))
        return ROWS.set_index("objid")[start : start + 40][columns or ["x", "kind"]]

    frame = dd.from_map(read, [0, 40, 80], meta=ROWS.set_index("objid")[:0])
    batches = open_table(frame).batches(["objid", "x"])
    assert not asked
    assert len(next(batches)) == 40 and asked == [(0, ["x"])]
    assert_frame_equal(lupi.predict(model, frame), expected)


def test_an_lsdb_search_is_read_with_its_position(shared):
    catalog = pytest.importorskip("lsdb").open_catalog(shared / "data/hats_delve")
    first = catalog.head(1)
    cone = catalog.cone_search(first.RA.iloc[0], first.DEC.iloc[0], 600)
    assert open_table(cone).position == ("RA", "DEC")
    ids = lupi.read_table(cone)["QUICK_OBJECT_ID"].tolist()
    assert len(ids) > 100 and ids == cone.compute().QUICK_OBJECT_ID.tolist()
