import math
import subprocess
import sys

import pytest


def test_from_sandbox_to_a_verified_catalogue(lupi, run, tmp_path):
    command = [sys.executable, "-m", "lupi_flows", "sandbox", "--port", "0", "--galaxies", "30"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            where = ["--skyserver", server.stdout.readline().strip(), "--min-interval", 0]
            cuts = ["--set", "cuts.complete_imaging=false", "--set", "cuts.random_sample=0"]
            built = lupi("catalog", "build", "--out", tmp_path / "a", *where, *cuts)
            again = run("catalog", "rebuild", tmp_path / "a", "--out", tmp_path / "b")
        finally:
            server.terminate()
    assert server.returncode == 0
    assert "30 simulated rows" in built.stdout and "requests to make" in built.stderr
    assert "has the same rows" in again.stdout

    (tmp_path / "b/catalog_ids.txt").unlink()
    damaged = run("catalog", "verify", tmp_path / "b", check=False)
    assert damaged.returncode == 1 and "catalog_ids.txt is missing" in damaged.stdout


def test_doctor_offers_the_fallback(run, sandbox):
    sandbox.inject("503", times=math.inf, release=7)
    done = run("doctor", "--skyserver", sandbox.url, "--min-interval", 0, check=False)
    assert done.returncode == 1 and "--imaging-fallback should work" in done.stdout
    assert done.stdout.count("HTTP 503") == 2 and done.stdout.count("works (simulated)") == 7


def test_import_shows_its_counts_and_warnings(run, tmp_path):
    (tmp_path / "a.csv").write_text("id,x\n" + "".join(f"{i},{i / 9}\n" for i in [*range(50), 7]))
    (tmp_path / "b.csv").write_text("name,kind\n1,spiral\n")
    join = ["--join", "b.csv", "--id", "id", "--join-id", "name"]
    done = run("catalog", "import", "a.csv", "--out", "out", *join)
    assert "1 matched, 50 unmatched" in done.stdout
    assert done.stderr == "Warning: 1 rows repeat an earlier id; all are kept.\n"


@pytest.mark.parametrize(
    ("setting", "message"),
    [("cuts.votes=3", "there is no setting cuts.votes"), ("release=11", "has no SkyServer")],
)
def test_a_bad_setting_is_one_message(run, sandbox, tmp_path, setting, message):
    where = ["--out", tmp_path, "--skyserver", sandbox.url]
    done = run("catalog", "build", *where, "--set", setting, check=False)
    assert done.returncode == 1 and message in done.stderr and not sandbox.requests
