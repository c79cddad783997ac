"""Queries of a TAP service equal a local join, whatever the service allows or does wrong."""

import base64
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from astropy.coordinates import SkyCoord

from lupi_catalogs import (
    ArchiveUnavailable,
    CatalogError,
    QuerySettings,
    open_table,
    query_catalog,
    read_manifest,
    rebuild_catalog,
    verify_catalog,
)
from tests.catalogs.tap_service import TapService, refusal

RNG = np.random.default_rng(0)
N = 150
# Around RA 0, with IDs that no float can hold.
SKY = pa.table(
    {
        "source_id": 4_295_806_720_000_000_001 + 3 * np.arange(N),
        "name": [f"O'Neil {n:03}" for n in range(N)],
        "ra": RNG.uniform(-0.02, 0.02, N) % 360,
        "dec": RNG.uniform(59.99, 60.01, N),
        "mag": pa.array(RNG.uniform(15, 22, N), mask=np.arange(N) % 50 == 7),
    }
)
IDS = SKY["source_id"].to_pylist()
ABILITIES = [{}, {"uploads": False}, {"uploads": "refused"}, {"uploads": False, "geometry": False}]


def serve(**abilities):
    return TapService({"sky.main": SKY.take(RNG.permutation(N))}, **abilities)


@pytest.fixture
def service():
    with serve() as running:
        yield running


def query(service, out, **changes):
    usual = {"service": service.url, "table": "sky.main", "id": "source_id", "retry_wait": 0}
    query_catalog(QuerySettings(**usual | changes), out)
    assert verify_catalog(out) == []
    return pq.read_table(out / "catalog.parquet").to_pydict()


def test_a_condition_gives_every_row_though_replies_are_cut_with_no_sign(service, run, tmp_path):
    asked = ["--table", "sky.main", "--columns", "mag,ra", "--id", "SOURCE_ID", "--out", "a"]
    run("catalog", "query", service.url, *asked, "--where", "mag < 21 -- bright")
    expected = SKY.filter(pc.field("mag") < 21).select(["source_id", "mag", "ra"])
    assert pq.read_table("a/catalog.parquet").to_pydict() == expected.to_pydict()
    assert len(expected) > 2 * service.limit
    assert open_table("a").roles.id == "source_id"
    assert open_table("a").schema.field("ra").metadata[b"unit"] == b"deg"
    assert "should work" in run("doctor", "a").stdout
    assert "Lists are uploaded" in run("doctor", service.url).stdout


@pytest.mark.parametrize("abilities", ABILITIES[:3])
@pytest.mark.parametrize(("key", "absent"), [("source_id", IDS[0] + 1), ("name", "x') OR ('1'='1")])
def test_ids_give_their_rows_and_the_others_are_listed(abilities, key, absent, tmp_path):
    wanted = SKY[key].to_pylist()[::2]
    (tmp_path / "ids.txt").write_text("\n".join(map(str, [absent, *wanted[::-1], wanted[0]])))
    with serve(**abilities) as service:
        rows = query(service, tmp_path / "a", id=key, ids=tmp_path / "ids.txt")
        (tmp_path / "ids.txt").unlink()
        assert rebuild_catalog(tmp_path / "a", tmp_path / "b") == []
    assert rows == SKY.take(np.arange(0, N, 2)).to_pydict()
    assert pyarrow.csv.read_csv(tmp_path / "a/not_found.csv")["id"].to_pylist() == [absent]
    assert any("TAP_UPLOAD" in each for each in service.queries) == bool(service.uploads)


@pytest.mark.parametrize(
    ("key", "top", "row"),
    [
        ("source_id", "My targets, 2024", "{}"),
        ("source_id", "# source_id mag", "{} 17.5"),
        ("name", "# a name a line\nName", "{}"),
        ("name", "My targets\nname,mag", "{},17.5"),
    ],
)
def test_a_list_may_have_titles_and_other_columns(service, key, top, row, tmp_path):
    wanted = SKY[key].to_pylist()[:3]
    (tmp_path / "ids.txt").write_text("\n".join([top, *map(row.format, wanted)]))
    assert query(service, tmp_path / "a", id=key, ids=tmp_path / "ids.txt")[key] == wanted
    assert read_manifest(tmp_path / "a").lost["not found"] == 0


@pytest.mark.parametrize("abilities", ABILITIES)
def test_positions_give_what_a_local_match_does(abilities, tmp_path):
    theirs = SkyCoord(SKY["ra"].to_numpy(), SKY["dec"].to_numpy(), unit="deg")
    ours = theirs[:70].directional_offset_by(RNG.uniform(0, 6, 70), RNG.uniform(0, 2.5e-5, 70))
    galactic = ours.galactic
    pq.write_table(
        pa.table({"glon": galactic.l.deg, "glat": galactic.b.deg}), tmp_path / "at.parquet"
    )
    listed = {"positions": tmp_path / "at.parquet", "list_position": ("glon", "glat"), "radius": 3}
    with serve(**abilities) as service:
        rows = query(service, tmp_path / "a", columns=["mag"], **listed)
        assert rebuild_catalog(tmp_path / "a", tmp_path / "b") == []
    apart = ours[:, None].separation(theirs).arcsec
    assert rows["source_id"] == [IDS[n] for n in np.flatnonzero((apart <= 3).any(axis=0))]
    nearest = [IDS[row.argmin()] if row.min() <= 3 else None for row in apart]
    assert pq.read_table(tmp_path / "a/id_list.parquet")["source_id"].to_pylist() == nearest
    assert read_manifest(tmp_path / "a").lost["not found"] == nearest.count(None) > 0


def test_rows_that_share_an_id_are_not_cut_at_a_pages_end(tmp_path):
    repeated = pa.table({"source_id": [None, *(np.arange(N) // 7)], "epoch": np.arange(N + 1)})
    with TapService({"sky.main": repeated}) as service:
        assert query(service, tmp_path) == repeated.slice(1).to_pydict()
    assert read_manifest(tmp_path).lost["no ID"] == 1


FAULTS = {
    "cut off": lambda body: (200, body[: len(body) // 2]),
    "web page": lambda body: (200, "<html><body>Maintenance</body></html>"),
    "no rows": lambda body: (200, re.sub("<TR>.*</TR>", "", body)),
    "other columns": lambda body: (200, body.replace('"mag"', '"flux"')),
    "outage": lambda body: (503, "busy"),
    "too slow, so a job": lambda body: (400, refusal("Query timed out")),
    "failure after some rows": lambda body: (
        200,
        body.replace("</TABLE>", '</TABLE><INFO name="QUERY_STATUS" value="ERROR">timeout</INFO>'),
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_spoiled_page_is_asked_for_again(service, fault, tmp_path):
    service.fault = lambda _, body: len(service.queries) == 4 and FAULTS[fault](body)
    assert query(service, tmp_path) == SKY.to_pydict()
    assert service.queries[3] == service.queries[4]


def test_a_stopped_query_resumes_and_a_finished_one_is_fetched_afresh(service, tmp_path):
    service.fault = lambda *_: len(service.queries) > 4 and (503, "busy")
    with pytest.raises(ArchiveUnavailable, match="failed 2 times: HTTP 503"):
        query(service, tmp_path, retries=1)
    assert not (tmp_path / "catalog.parquet").exists()
    service.fault = None
    assert query(service, tmp_path) == SKY.to_pydict()
    resumed = read_manifest(tmp_path).pages_fetched
    service.database.execute("UPDATE sky.main SET mag = 1")
    assert set(query(service, tmp_path)["mag"]) == {1}
    assert read_manifest(tmp_path).pages_fetched == resumed + 2


def test_a_table_that_changes_under_the_query_gives_no_catalogue(service, tmp_path):
    def delete(*_):
        if len(service.queries) == 3:
            service.database.execute(f"DELETE FROM sky.main WHERE source_id = {IDS[-1]}")

    service.fault = delete
    with pytest.raises(CatalogError, match="short of the service's count"):
        query(service, tmp_path, retries=0)
    assert len(query(service, tmp_path)["mag"]) == N - 1


def test_rebuild_names_a_changed_row(service, run, tmp_path):
    query(service, tmp_path / "a")
    service.database.execute(f"UPDATE sky.main SET mag = 9 WHERE source_id = {IDS[5]}")
    service.database.execute(f"DELETE FROM sky.main WHERE source_id = {IDS[1]}")
    done = run("catalog", "rebuild", "a", "--out", "b", check=False)
    said = " ".join(done.stdout.split())
    assert done.returncode == 1 and f"lost rows: 1, such as {IDS[1]}" in said
    assert f"changed values of mag: 1, such as {IDS[5]}" in said


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--columns", "flux"], "refused: .*flux"),
        (["--where", "mag > 99"], "no row of sky.main matches"),
        (["--where", "1 = 1) OR (1 = 1"], "must be one condition"),
        (["--label", "kind"], "no column .?kind"),
        (["--radius", "1"], "go together"),
        (["--ids", "floats.txt"], "lost its last digits"),
    ],
)
def test_a_mistake_is_one_message_and_is_not_retried(service, run, tmp_path, flags, message):
    (tmp_path / "floats.txt").write_text("4.29580672e+18\n")
    asked = [service.url, "--table", "sky.main", "--id", "source_id", "--out", "a", *flags]
    done = run("catalog", "query", *asked, check=False)
    assert done.returncode == 1 and re.search(message, " ".join(done.stderr.split()))
    assert len(set(service.queries)) == len(service.queries)


@pytest.mark.parametrize("kind", ["token", "password"])
def test_a_secret_is_sent_and_kept_nowhere(service, kind, monkeypatch, caplog, tmp_path):
    basic = "Basic " + base64.b64encode(b"me:SECRET").decode()
    service.authorization = "Bearer SECRET" if kind == "token" else basic
    with pytest.raises(CatalogError, match=r"HTTP 401.*LUPI_TOKEN_127_0_0_1"):
        query(service, tmp_path)
    if kind == "token":
        monkeypatch.setenv("LUPI_TOKEN_127_0_0_1", "SECRET")
    else:
        service.url = service.url.replace("//", "//me:SECRET@")
    service.fault = lambda *_: len(service.queries) == 4 and (503, "busy")
    with caplog.at_level("DEBUG"):
        assert query(service, tmp_path) == SKY.to_pydict()
    written = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    assert "trying again" in caplog.text and "SECRET" not in caplog.text
    assert not any(b"SECRET" in content for content in written)
