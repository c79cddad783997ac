import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.table import Table
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

from lupi_catalogs import Cleaning, open_table
from lupi_flows.errors import LupiError
from lupi_flows.percentiles.stage import PercentileSettings, table_percentiles

Q = [0, 3, 50, 90, 100]
COLUMNS = ["a", "b", "c"]
POINTS = np.random.default_rng(0).normal(size=(900, 3)) * [1, 10, 0.1]
POINTS[:120, 0] = np.nan
POINTS[500, 1], POINTS[501, 2] = np.inf, -9999
FINITE = np.isfinite(POINTS).all(axis=1) & (POINTS[:, 2] != -9999)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """One file of small row groups, an empty one, and one that is a single large group."""
    columns = {
        name: pa.array(v, from_pandas=True) for name, v in zip(COLUMNS, POINTS.T, strict=True)
    }
    table = pa.table(columns | {"never": np.zeros(900), "empty": np.full(900, np.nan)})
    folder = tmp_path_factory.mktemp("table")
    pieces = [(table[:400], 70), (table[:0], 1), (table[400:], 500)]
    for number, (piece, group_rows) in enumerate(pieces):
        pq.write_table(piece, folder / f"{number}.parquet", group_rows)
    return sorted(folder.iterdir())


@pytest.fixture
def run(files, client):
    def run(columns=COLUMNS, q=Q, metric="euclidean", settings=None, table=files[0].parent):
        options = {"settings": PercentileSettings(**settings or {}), "cleaning": Cleaning()}
        return table_percentiles(
            open_table(table), columns, q, metric=metric, client=client, **options
        )

    return run


@pytest.mark.parametrize("metric", ["euclidean", "mahalanobis"])
@pytest.mark.parametrize(
    "settings", [{}, {"tile_rows": 200}, {"tile_rows": 200, "exact_up_to": 800}]
)
def test_equals_brute_force(run, metric, settings):
    result = run(metric=metric, settings=settings)
    assert_allclose(result.values, np.percentile(pdist(POINTS[FINITE], metric) ** 2, Q), rtol=1e-10)
    assert (result.rows_used, result.rows_dropped) == (FINITE.sum(), (~FINITE).sum())
    assert (result.exact, result.rank_error) == (True, 0)
    assert json.loads(json.dumps(asdict(result))) == asdict(result)


def test_sampling_respects_its_bound_and_ignores_tiles(run):
    settings, q = {"exact_up_to": 100, "sample_pairs": 30_000}, np.array([3, 50, 90])
    result = run(q=q, settings=settings)
    assert result == run(q=q, settings=settings | {"tile_rows": 100})
    assert not result.exact
    margin = 100 * result.rank_error
    low, high = np.percentile(pdist(POINTS[FINITE], "sqeuclidean"), [q - margin, q + margin])
    assert ((low <= result.values) & (result.values <= high)).all()


def test_calls_from_several_threads(run):
    expected = np.percentile(pdist(POINTS[FINITE], "sqeuclidean"), Q)
    with ThreadPoolExecutor(4) as threads:
        for result in threads.map(lambda n: run(settings={"tile_rows": n}), [400, 400, 900, 900]):
            assert_allclose(result.values, expected, rtol=1e-14)


@pytest.mark.parametrize("rows", [1, 7, 64, 1000])
def test_split_pieces_hold_each_row_once(files, rows):
    parts = [part for piece in open_table(files[0]).pieces(100) for part in piece.split(rows)]
    read = [np.concatenate([batch["b"] for batch in part.batches(["b"], 16)]) for part in parts]
    assert [part.rows for part in parts] == list(map(len, read)) and max(map(len, read)) <= rows
    assert_array_equal(np.concatenate(read), POINTS[:400, 1])


def test_masks_arrays_and_folder_names_are_seen(run, tmp_path):
    values = np.ma.masked_greater(np.random.default_rng(0).normal(size=(2, 20, 2)), 1)
    for field, rows in enumerate(values):
        (tmp_path / f"field={field}").mkdir()
        Table({"mag": rows}).write(tmp_path / f"field={field}/part.parquet")
    result = run(["mag[1]", "field"], [50], table=tmp_path)
    points = np.ma.compress_rows(
        np.ma.column_stack([values[..., 1].ravel(), np.repeat([0, 1], 20)])
    )
    assert result.rows_used == len(points) < 40
    assert_allclose(result.values, np.median(pdist(points) ** 2))


def test_a_singular_covariance_is_reported(run):
    result = run(["b", "never"], metric="mahalanobis")
    assert result.warnings == ["constant columns of the table are given no weight"]
    assert_allclose(result.values, run(["b"], metric="mahalanobis").values)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"columns": ["z"]}, "no column 'z'"),
        ({"columns": ["never"], "metric": "mahalanobis"}, "constant"),
        ({"columns": ["empty"]}, "need 2 rows"),
        ({"q": [200]}, "from 0 to 100"),
    ],
)
def test_mistakes(run, options, message):
    with pytest.raises(LupiError, match=message):
        run(**options)


def test_command_on_a_text_table(cli, client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt(tmp_path / "t.csv", POINTS, delimiter=",", header="A,b,c", comments="")
    options = ["--columns", "a,b,c", "--q", "3,90", "--range", "b=-20:20"]
    done = cli("percentiles", "t.csv", *options, "--scheduler", client.scheduler.address)
    used = FINITE & (np.abs(POINTS[:, 1]) <= 20)
    printed = np.loadtxt(done.stdout.splitlines(), skiprows=1)
    assert_allclose(printed.T, [[3, 90], np.percentile(pdist(POINTS[used]) ** 2, [3, 90])])
    assert f"{(~used).sum()} rows with a missing or bad value" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


def test_command_samples_on_its_own_worker(lupi, files):
    options = ["--columns", "b,c", "--q", "50", "--sample-pairs", 20_000, "--json"]
    result = json.loads(lupi("percentiles", files[0], *options, "--workers", 1).stdout)
    assert (result["exact"], result["rows_used"]) == (False, 400)
    assert_allclose(result["values"], np.median(pdist(POINTS[:400, 1:]) ** 2), rtol=0.1)


@pytest.mark.parametrize(
    "columns, q, message", [("a,z", "3", "no column 'z'"), ("a", "3,x", "--q must be numbers")]
)
def test_command_mistakes(cli, files, columns, q, message):
    done = cli("percentiles", files[0], "--columns", columns, "--q", q, check=False)
    assert done.returncode == 1
    assert message in done.stderr
