"""Our queries, our reading of replies, and the sandbox, against the real archive's records."""

import csv
from collections import defaultdict
from urllib.parse import quote_plus

import pyarrow as pa
import pytest
import requests
import sqlglot
from astroquery.sdss import SDSS, conf
from sqlglot.optimizer.qualify import qualify

from lupi_catalogs import ArchiveUnavailable, CatalogError, Cuts, build_catalog
from lupi_catalogs.archives.retries import Retry
from lupi_catalogs.sandbox import Sandbox
from lupi_catalogs.sandbox.dialects import error_page
from lupi_catalogs.sdss.archive.replies import TooLarge, parse_reply
from lupi_catalogs.sdss.bulk import read_zoo_table
from lupi_catalogs.sdss.columns.identifiers import recognise, spec_obj_id
from lupi_catalogs.sdss.columns.votes import labels
from lupi_catalogs.sdss.sampling import RandomSample
from lupi_catalogs.sdss.selection import cut_votes

SCHEMA = pa.schema([("objID", pa.int64()), ("x", pa.float64())])


@pytest.fixture(scope="module")
def real_schema(shared):
    releases = defaultdict(lambda: defaultdict(dict))
    with (shared / "archives/schema.csv").open() as file:
        for row in csv.DictReader(file):
            releases[row["release"]][row["table"].lower()][row["column"].lower()] = "int"
    releases["7"]["specobj"] = releases["7"]["specobjall"]
    return {7: dict(releases["7"]), 17: dict(releases["8+"])}


def ask(sandbox, sql, release):
    with conf.set_temp("skyserver_baseurl", sandbox.url):
        return SDSS.query_sql_async(sql, data_release=release, timeout=60, cache=False)


def test_every_query_fits_the_real_schema(sandbox, settings, real_schema, tmp_path):
    ids = [sandbox.ids("unknown")[0], 587727178986356823, 1237664877807206484, 845594848269461504]
    (tmp_path / "ids").write_text("\n".join(map(str, ids)))
    for other in ({}, {"imaging_fallback": True, "votes_table": "zooVotes"}):
        build_catalog(settings(**other), tmp_path)
        build_catalog(settings(**other, ids=tmp_path / "ids"), tmp_path)
    tables = set()
    for request in sandbox.requests:
        statement = sqlglot.parse_one(request.sql.lower(), read="tsql")
        used = {table.name for table in statement.find_all(sqlglot.exp.Table)}
        schema = {name: real_schema[request.release][name] for name in used}
        qualify(statement, schema=schema, dialect="tsql")  # Raises at an unknown column.
        tables |= {(request.release, name) for name in used}
    assert len(tables) == 12
    # The live limit on a URL is not known, and only a list of IDs can be shortened.
    assert max(len(quote_plus(r.sql)) for r in sandbox.requests if " IN (" not in r.sql) < 1600


def test_the_sandbox_has_only_real_columns(sandbox, real_schema):
    for release, tables in real_schema.items():
        for table, columns in tables.items():
            reply = ask(sandbox, f"SELECT TOP 1 * FROM {table}", release).text
            header = reply.removeprefix("#Table1\n").partition("\n")[0]
            assert set(header.lower().split(",")) <= set(columns)


@pytest.mark.parametrize(
    ("release", "sql", "expected"),
    [
        (7, "SELECT objID FROM PhotoObjAll WHERE objID = 1", "No objects have been found"),
        (17, "SELECT objID FROM PhotoObjAll WHERE objID = 1", "#Table1\nobjID\n"),
        (7, "SELECT TOP 1 0.0015 AS a, NULL AS b FROM SpecObj", "a,b\n1.5E-3,null\n"),
        (7, "SELECT nvote FROM zooSpec", "Invalid object name 'zooSpec'"),
        (17, "SELECT texture_i FROM PhotoObjAll", "Invalid column name 'texture_i'"),
        (17, "SELECT TOP 500001 nvote FROM zooSpec", "error: limit is  top 500000"),
        (17, "DROP TABLE zooSpec", "error: must be a select statement"),
        (17, "SELECT 1; DROP TABLE zooSpec", "Incorrect syntax"),
        (17, "SELECT * FROM read_csv('table.csv')", "Invalid object name"),
        (7, f"SELECT {'1,' * 600}1", "The length of the query string"),
    ],
)
def test_the_sandbox_answers_as_skyserver_does(sandbox, release, sql, expected):
    assert expected in ask(sandbox, sql, release).text


def test_the_sandbox_can_hold_to_a_rate_limit(settings, tmp_path):
    with Sandbox(galaxies=5, queries_per_minute=2) as limited:
        assert requests.get(limited.url, timeout=60).status_code == 404
        with pytest.raises(ArchiveUnavailable, match="too many queries"):
            build_catalog(settings(skyserver=limited.url), tmp_path)


@pytest.mark.parametrize(
    "name",
    [
        "replies/skyserver_photo_match.txt",
        "replies/skyserver_spectro_match.txt",
        "replies/dr16_zooSpec_rows.csv",
        "replies/dr16_galSpecLine_rows.csv",
        "rows/dr14_zooSpec_reply.csv",
        "rows/dr7_imaging_rows.csv",
    ],
)
def test_real_replies_parse(shared, name):
    text = (shared / "archives" / name).read_bytes().decode()
    header, *rows = filter(None, csv.reader(text.removeprefix("#Table1").splitlines()))
    words = ("rastring", "decstring", "instrument", "Name", "type")
    kinds = [int if "objid" in n.lower() else str if n in words else float for n in header]
    arrow = {int: pa.int64(), str: pa.string(), float: pa.float64()}
    parsed = parse_reply(200, text, pa.schema(zip(header, map(arrow.get, kinds), strict=True)))
    expected = [[kind(cell) for kind, cell in zip(kinds, row, strict=True)] for row in rows]
    assert [list(row.values()) for row in parsed.to_pylist()] == expected


@pytest.mark.parametrize("name", ["error_503.html", "error_skyserver.html"])
@pytest.mark.parametrize("status", [200, 503])
def test_real_error_pages_are_retried(shared, name, status):
    with pytest.raises(Retry, match=r"No server is available|An error occured"):
        parse_reply(status, (shared / "archives/replies" / name).read_text(), SCHEMA)


@pytest.mark.parametrize(
    ("text", "failure"),
    [
        ("objID,x\n1,2\n3\n", Retry),
        ("objID,x\n5.87727E+17,2\n", Retry),
        ("objID,y\n1,2\n", Retry),
        ("objID,x\n1,2\nERROR\n\nSQL returned the following error message:\nNo\n", CatalogError),
        ("ERROR\n\n006~ASP 0251~Response Buffer Limit Exceeded~\n", TooLarge),
    ],
)
def test_a_damaged_reply_is_never_kept(text, failure):
    with pytest.raises(failure):
        parse_reply(200, text, SCHEMA)


@pytest.mark.parametrize("status", [200, 500])
def test_the_error_page_is_judged_by_its_message(status):
    with pytest.raises(Retry, match="Timeout expired"):
        parse_reply(status, error_page("Timeout expired").body, SCHEMA)
    with pytest.raises(CatalogError, match="Invalid object name 'zoo'"):
        parse_reply(status, error_page("Invalid object name 'zoo'.").body, SCHEMA)


def test_a_number_is_not_taken_for_an_error_code():
    assert parse_reply(200, "objID,x\n503,-404.15\n", SCHEMA)["x"].to_pylist() == [-404.15]


def test_a_one_row_dr7_reply():
    rows = parse_reply(200, "objid,x\n587727178986356823,null\n", SCHEMA)
    assert rows.to_pylist() == [{"objID": 587727178986356823, "x": None}]


def test_real_table_2_at_the_papers_cut(shared):
    votes = read_zoo_table(shared / "archives/rows/gz1_table2_rows.csv")
    cuts = Cuts(merger_agreement=0.95)
    sample, census = cut_votes(votes, cuts, RandomSample())
    assert sorted(labels(sample, cuts).to_pylist()) == ["elliptical"] * 30 + ["spiral"] * 47
    assert census.n_all == 6185


def test_real_ids_are_told_apart(shared):
    kinds = {"dr7objid": "dr7objid", "objid": "dr8objid", "specobjid": "specobjid"}
    with (shared / "archives/replies/dr16_zooSpec_rows.csv").open() as file:
        ids = [(kinds[n], int(row[n])) for row in csv.DictReader(file) for n in kinds]
    assert all(recognise(number) == (kind, number) for kind, number in ids if number)


def test_spectra_whose_ids_begin_like_objids():
    assert spec_obj_id(751, 52251, 160) == 845594848269461504
    assert recognise(751 << 48 | 52251 << 32 | 160 << 22) == ("specobjid", 845594848269461504)
    for plate in (522, 1099):
        assert recognise(spec_obj_id(plate, 52024, 17))[0] == "specobjid"


def test_the_sandbox_is_reached_past_a_proxy(settings, monkeypatch):
    with Sandbox(galaxies=1) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "intranet")
        assert next(settings().examine()).works
        assert not proxy.requests
