"""Whatever the archive or the machine does, the finished catalogue is a clean build's."""

import math
import multiprocessing
import os
import pickle
import resource
import shutil
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from lupi_catalogs import (
    ArchiveUnavailable,
    CatalogError,
    Cuts,
    build_catalog,
    open_table,
    read_manifest,
    verify_catalog,
)
from lupi_catalogs.sandbox import FAULTS
from lupi_catalogs.sdss.archive import client
from lupi_catalogs.sdss.archive.queries import Query

PASSING = [fault for fault in FAULTS if fault not in ("sql-error", "url-too-long", "stall")]


@pytest.fixture(scope="module")
def processes():
    """Start builds that can be killed, without importing everything again for each."""
    context = multiprocessing.get_context("forkserver")
    modules = ["building.build", "recipe.expressions", "sandbox"]
    context.set_forkserver_preload(["pytest", *(f"lupi_catalogs.{name}" for name in modules)])
    return context


@pytest.fixture(scope="module")
def small(settings, tmp_path_factory):
    """The folder of a catalogue of a few galaxies, without its pages."""
    folder = tmp_path_factory.mktemp("small")
    build_catalog(settings(cuts=Cuts(min_votes=79)), folder)
    shutil.rmtree(folder / ".pages")
    return folder


@pytest.fixture
def earlier(small, tmp_path):
    """The manifest of a catalogue that is already in `tmp_path`."""
    return read_manifest(shutil.copytree(small, tmp_path, dirs_exist_ok=True))


def build_until_killed(settings, out, event, ending, survived):
    """Be killed just before a file operation that Python's audit hook reports."""
    seen = []

    def hook(name, arguments):
        if name == event and str(arguments[0]).startswith(str(out)) and ending in str(arguments[0]):
            seen.append(name)
            if len(seen) > survived:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)
    build_catalog(settings, out)


def build_on_a_full_disk(settings, out, room):
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    with pytest.raises(CatalogError, match="cannot write"):
        build_catalog(settings, out)


def exit_code(processes, target, *arguments):
    process = processes.Process(target=target, args=arguments)
    process.start()
    process.join()
    return process.exitcode


@pytest.mark.parametrize("fault", PASSING)
def test_a_fault_at_every_stage(sandbox, settings, clean, rows_of, tmp_path, fault):
    stages = ["TOP 1 objID", "n_ids", "TOP 100 z.dr7objid,z", "TOP 100 z.dr7objid,i", "objID IN"]
    for stage in stages:
        sandbox.inject(fault, times=2, after=int("100" in stage), matching=stage)
    build_catalog(settings(), tmp_path)
    assert sum(request.fault == fault for request in sandbox.requests) == 10
    assert rows_of(tmp_path).equals(rows_of(clean))


@pytest.mark.parametrize("fault", ["truncated", "empty"])
def test_a_silent_loss_is_not_taken_for_not_found(sandbox, settings, rows_of, tmp_path, fault):
    ids = sandbox.ids()[:6] + sandbox.ids("no votes") + sandbox.ids("no spectrum")
    (tmp_path / "ids").write_text("\n".join(map(str, ids)))
    expected = build_catalog(settings(ids=tmp_path / "ids"), tmp_path / "clean")
    sandbox.inject(fault, times=math.inf, matching=f"IN ({min(ids)},")
    with pytest.raises(ArchiveUnavailable):
        build_catalog(settings(ids=tmp_path / "ids"), tmp_path / "out")
    sandbox.heal()
    for table in ("zooSpec AS z", "zooNoSpec AS z", "PhotoObjDR7", "SpecObj", "i.specObjID"):
        sandbox.inject(fault, matching=f"{table} WHERE")
    found = build_catalog(settings(ids=tmp_path / "ids"), tmp_path / "out")
    assert found.content_hash == expected.content_hash


def test_a_request_that_times_out(sandbox, settings, clean, rows_of, tmp_path):
    sandbox.inject("stall", matching="objID IN")
    build_catalog(settings(timeout=1, retries=20), tmp_path)
    assert rows_of(tmp_path).equals(rows_of(clean))


def test_an_over_long_url_is_not_sent_again(sandbox, settings, clean, rows_of, tmp_path):
    sandbox.inject("url-too-long", times=2, matching="objID IN")
    build_catalog(settings(), tmp_path)
    lengths = [len(request.sql) for request in sandbox.requests if "objID IN" in request.sql]
    assert lengths[0] > lengths[1] > lengths[2] == max(lengths[2:])
    assert rows_of(tmp_path).equals(rows_of(clean))


def test_a_plain_404_for_a_long_url_halves_the_list(
    sandbox, settings, clean, rows_of, tmp_path, monkeypatch
):
    monkeypatch.setattr(sandbox, "longest_query", 1500)
    build_catalog(settings(), tmp_path)
    lengths = [len(request.sql) for request in sandbox.requests if "objID IN" in request.sql]
    assert lengths[0] > max(lengths[1:])
    assert rows_of(tmp_path).equals(rows_of(clean))


def test_a_page_that_has_gone_is_not_blamed_on_the_list(sandbox, settings, tmp_path, monkeypatch):
    def lose_the_page(step, done, total):
        if step == "DR7 imaging":
            monkeypatch.setattr(sandbox, "longest_query", 1)
            sandbox.requests.clear()

    with pytest.raises(CatalogError, match="HTTP 404"):
        build_catalog(settings(), tmp_path, lose_the_page)
    assert len(sandbox.requests) == 2


@pytest.mark.parametrize("release", [7, 17])
def test_an_unknown_column_is_not_taken_for_an_outage(sandbox, settings, release):
    query = Query("SELECT TOP 1 redness FROM PhotoObjAll", release, pa.schema({"redness": "int64"}))
    with pytest.raises(CatalogError, match=r"refused: Invalid column name 'redness'\.$"):
        client.SkyServer(settings()).ask(query, len)
    assert len(sandbox.requests) == 1


def test_pacing_and_back_off(sandbox, settings, tmp_path, monkeypatch):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    monkeypatch.setattr(time, "monotonic", lambda: float(sum(waits)))
    sandbox.inject("rate-limit", after=3)
    sandbox.inject("503", times=math.inf, after=3)
    patient = settings(min_interval=1, retry_wait=2, rate_limit_wait=61, retries=3)
    with pytest.raises(ArchiveUnavailable, match="failed 4 times: HTTP 503") as failure:
        build_catalog(patient, tmp_path)
    assert [wait for wait in waits if wait] == [1, 1, 1, 61, 4, 8]
    assert pickle.loads(pickle.dumps(failure.value)).args == failure.value.args


def test_an_sql_error_stops_at_once_and_keeps_the_catalogue(sandbox, settings, clean, tmp_path):
    shutil.copytree(clean, tmp_path, dirs_exist_ok=True)
    sandbox.inject("sql-error", matching="objID IN")
    with pytest.raises(CatalogError, match="must be a select statement") as failure:
        build_catalog(settings(magnitude_errors=False), tmp_path)
    assert not isinstance(failure.value, ArchiveUnavailable)
    assert sandbox.requests[-1].fault == "sql-error"
    assert verify_catalog(tmp_path) == [] and read_manifest(tmp_path) == read_manifest(clean)


def test_the_fallback_is_offered_and_recorded(sandbox, settings, tmp_path):
    sandbox.inject("html", times=math.inf, release=7)
    with pytest.raises(ArchiveUnavailable, match="--imaging-fallback"):
        build_catalog(settings(), tmp_path)
    assert all("TOP 1 " in request.sql for request in sandbox.requests)
    manifest = build_catalog(settings(imaging_fallback=True), tmp_path)
    assert manifest.sources["imaging"] == "DR17 (fallback, not DR7)"
    assert manifest.rows > 200 and len(open_table(tmp_path).roles.features) == 12


@pytest.mark.parametrize(
    "moment",
    [
        ("open", ".pages", 2),
        ("open", ".pages", 9),
        ("open", ".lupi-temporary/catalog_ids.txt", 0),
        ("os.rename", ".lupi-temporary", 0),
        ("os.rename", "catalog.parquet", 0),
        ("os.rename", "manifest.json", 0),
    ],
    ids=str,
)
def test_a_killed_build_resumes(processes, settings, clean, rows_of, earlier, tmp_path, moment):
    assert exit_code(processes, build_until_killed, settings(), tmp_path, *moment) == -9

    reference = read_manifest(clean)
    assert len(rows_of(tmp_path)) in (earlier.rows, reference.rows)
    assert verify_catalog(tmp_path) == []
    assert build_catalog(settings(), tmp_path).pages_fetched < reference.pages_fetched
    assert rows_of(tmp_path).equals(rows_of(clean))


@pytest.mark.parametrize("room", [3000, 60_000], ids=["in a page", "in the catalogue"])
def test_a_full_disk_leaves_the_catalogue_whole(
    processes, settings, clean, earlier, tmp_path, room
):
    assert exit_code(processes, build_on_a_full_disk, settings(), tmp_path, room) == 0
    assert verify_catalog(tmp_path) == [] and read_manifest(tmp_path) == earlier
    assert build_catalog(settings(), tmp_path).content_hash == read_manifest(clean).content_hash


def test_damaged_pages_are_fetched_again(settings, clean, rows_of, tmp_path):
    shutil.copytree(clean, tmp_path, dirs_exist_ok=True)
    damaged = sorted((tmp_path / ".pages").glob("*/*"))[::2]
    for page in damaged:
        page.write_bytes(page.read_bytes()[:100])
    assert 0 < build_catalog(settings(), tmp_path).pages_fetched <= len(damaged)
    assert rows_of(tmp_path).equals(rows_of(clean))


def test_two_builds_into_one_folder(settings, clean, rows_of, tmp_path):
    out = tmp_path / "it's [a] folder=1"
    with ThreadPoolExecutor() as pool:
        manifests = list(pool.map(build_catalog, [settings()] * 2, [out] * 2))
    assert min(manifest.pages_fetched for manifest in manifests) == 0
    assert verify_catalog(out) == [] and rows_of(out).equals(rows_of(clean))
