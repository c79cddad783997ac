"""`lupi catalog query` against a real TAP server, DaCHS, on loopback. `make tap` runs this.

The server holds VIPERS, and gives at most 7,000 rows a reply.
"""

import getpass
import grp
import os
import pwd
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import pyvo
from astropy.coordinates import SkyCoord

from lupi_catalogs import read_manifest

LIMIT = 7000
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
SETTINGS = """[general]
rootDir: {folder}/root
group: {group}
sendmail:
[web]
bindAddress: 127.0.0.1
serverPort: {port}
serverURL: http://127.0.0.1:{port}
user: {user}
[async]
defaultMAXREC: {limit}
hardMAXREC: {limit}
"""
RESOURCE = """<resource schema="vipers"><meta name="title">VIPERS</meta>
<table id="main" onDisk="True" adql="True" primary="id" mixin="//scs#q3cindex">
<column name="id" type="bigint" required="True"/>
<column name="ra" type="double precision" unit="deg" ucd="pos.eq.ra;meta.main"/>
<column name="dec" type="double precision" unit="deg" ucd="pos.eq.dec;meta.main"/>
<column name="i" type="double precision" unit="mag"/>
<column name="class" type="text"/>
</table>
<data id="import"><sources pattern="rows.csv"/><csvGrammar/><make table="main"/></data>
</resource>"""


@pytest.fixture(scope="module")
def vipers(shared):
    rows = pq.read_table(shared / "data/redshifts/vipers.parquet")
    return rows.select(["id", "ra", "dec", "i", "class"]).sort_by("id")


@pytest.fixture(scope="module")
def server(vipers):
    """PostgreSQL listens only on a socket in a private folder. Neither program runs as root."""
    account = pwd.getpwnam("postgres" if os.geteuid() == 0 else getpass.getuser())
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (inputs := folder / "root/inputs/vipers").mkdir(parents=True)
        (inputs / "q.rd").write_text(RESOURCE)
        pyarrow.csv.write_csv(vipers, inputs / "rows.csv")
        names = {"user": account.pw_name, "group": grp.getgrgid(account.pw_gid).gr_name}
        (folder / "gavo.rc").write_text(
            SETTINGS.format(folder=folder, port=port, limit=LIMIT, **names)
        )
        for path in [folder, *folder.rglob("*")]:
            shutil.chown(path, **names)
        programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
        options = (names if os.geteuid() == 0 else {}) | {"cwd": folder}
        options["env"] = {
            "PATH": f"{programs}:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            **dict.fromkeys(["HOME", "PGHOST"], str(folder)),
            "GAVOSETTINGS": str(folder / "gavo.rc"),
        }

        def run(*command):
            subprocess.run(command, check=True, **options)

        run("initdb", "-D", "pg", "-E", "UTF8", "-A", "trust", "--no-sync")
        run("pg_ctl", "-D", "pg", "-l", "pg.log", "-o", f"-h '' -k {folder} -F", "-w", "start")
        stack.callback(run, "pg_ctl", "-D", "pg", "-m", "fast", "stop")
        run("createdb", "gavo")
        run("dachs", "init", "-d", f"host={folder} port=5432 user={account.pw_name} dbname=gavo")
        run("dachs", "imp", "vipers/q")
        dachs = stack.enter_context(subprocess.Popen(["dachs", "serve", "debug"], **options))
        stack.callback(dachs.terminate)
        wait_for(lambda: listens(port), dachs)
        url = f"http://127.0.0.1:{port}/tap"
        query = ["catalog", "query", url, "--table", "vipers.main", "--id", "id"]
        yield SimpleNamespace(
            url=url,
            query=query,
            sql=lambda sql: run("psql", "gavo", "-c", sql),
            session=lambda: subprocess.Popen(["psql", "gavo"], **PIPES, **options),
        )


def listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None
        time.sleep(0.1)


def rows_of(folder):
    return pq.read_table(folder / "catalog.parquet").to_pydict()


@pytest.mark.filterwarnings("ignore")
def test_the_server_cuts_its_replies(server, lupi):
    service = pyvo.dal.TAPService(server.url)
    assert len(service.run_sync("SELECT id FROM vipers.main", maxrec=100_000)) == LIMIT
    assert "Lists are uploaded" in lupi("doctor", server.url).stdout


def test_by_ids(server, vipers, lupi, tmp_path):
    ids = np.random.default_rng(0).permutation(vipers["id"])[:20_000].tolist()
    (tmp_path / "ids.txt").write_text("\n".join(map(str, [*ids, 7])))
    lupi(*server.query, "--ids", tmp_path / "ids.txt", "--out", tmp_path / "a")
    assert rows_of(tmp_path / "a") == vipers.filter(pc.field("id").isin(ids)).to_pydict()
    assert pyarrow.csv.read_csv(tmp_path / "a/not_found.csv")["id"].to_pylist() == [7]


def test_by_positions(server, vipers, lupi, tmp_path):
    rng = np.random.default_rng(1)
    theirs = SkyCoord(vipers["ra"].to_numpy(), vipers["dec"].to_numpy(), unit="deg")
    ours = theirs[::8].directional_offset_by(0, rng.uniform(0, 4e-4, len(theirs[::8])))
    pq.write_table(pa.table({"ra": ours.ra.deg, "dec": ours.dec.deg}), tmp_path / "at.parquet")
    lupi(
        *server.query,
        "--positions",
        tmp_path / "at.parquet",
        "--radius",
        60,
        "--out",
        tmp_path / "a",
    )
    expected = vipers.filter(theirs.match_to_catalog_sky(ours)[1].arcsec <= 60)
    assert len(expected) > LIMIT and rows_of(tmp_path / "a") == expected.to_pydict()
    nearest, apart, _ = ours.match_to_catalog_sky(theirs)
    matched = vipers["id"].take(pa.array(nearest, mask=apart.arcsec > 60))
    assert pq.read_table(tmp_path / "a/id_list.parquet")["id"].to_pylist() == matched.to_pylist()


def test_a_slow_query_becomes_a_job(server, vipers, tmp_path):
    query = [*server.query, "--where", "i < 19", "--timeout", "15", "--out", tmp_path]
    with server.session() as session:
        print("BEGIN; LOCK TABLE vipers.main;", file=session.stdin, flush=True)
        assert any("LOCK" in line for line in session.stdout)
        command = [sys.executable, "-m", "lupi_flows", *query]
        process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        assert any("submitted as a job" in line for line in process.stderr)
    said = process.communicate()[1]
    assert process.returncode == 0, said
    assert rows_of(tmp_path) == vipers.filter(pc.field("i") < 19).to_pydict()


def test_a_killed_query_by_condition_resumes_and_rebuild_finds_a_change(
    server, vipers, lupi, tmp_path
):
    out, expected = tmp_path / "a", vipers.filter(pc.field("i") < 22.4)
    query = [*server.query, "--where", "i < 22.4", "--out", str(out)]
    with subprocess.Popen([sys.executable, "-m", "lupi_flows", *query]) as process:
        wait_for(lambda: len(list(out.glob(".pages/**/*.parquet"))) == 2, process)
        process.kill()
    assert not (out / "catalog.parquet").exists()
    lupi(*query)
    assert len(expected) > LIMIT and rows_of(out) == expected.to_pydict()
    lupi("catalog", "verify", out)

    changed, before = expected["id"][9000], expected["i"][9000]
    server.sql(f"UPDATE vipers.main SET i = 1 WHERE id = {changed}")
    done = lupi("catalog", "rebuild", out, "--out", tmp_path / "b", check=False)
    server.sql(f"UPDATE vipers.main SET i = {before} WHERE id = {changed}")
    assert done.returncode == 1
    assert f"changed values of i: 1, such as {changed}" in " ".join(done.stdout.split())
    assert read_manifest(out).pages_fetched < read_manifest(tmp_path / "b").pages_fetched
