import json
import re
import shutil
from pathlib import Path

import astropy.table
import numpy as np
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import requests
from pydantic import ValidationError

from lupi_catalogs import (
    IMAGING_DEFINITIONS,
    BulkFiles,
    CatalogError,
    CatalogSettings,
    Cleaning,
    Cuts,
    build_catalog,
    derive_imaging,
    open_table,
    read_manifest,
    rebuild_catalog,
    verify_catalog,
)
from lupi_catalogs.sandbox import Sandbox
from lupi_catalogs.sdss.columns.schema import CATALOG_SCHEMA

ROOT = Path(__file__).parents[2]


def download(sandbox, sql):
    """Ask the sandbox with none of the pipeline's code."""
    url = f"{sandbox.url}/dr17/en/tools/search/x_results.aspx"
    body = requests.get(url, {"cmd": sql}, timeout=60).content.removeprefix(b"#Table1\n")
    return pyarrow.csv.read_csv(pyarrow.BufferReader(body))


def test_the_catalogue_holds_the_simulated_truth(sandbox, clean, rows_of):
    rows, manifest = rows_of(clean), read_manifest(clean)
    truth = {row["dr7objid"]: row for row in sandbox.objects.to_pylist()}
    assert rows["dr7objid"].to_pylist() == sorted(set(rows["dr7objid"].to_pylist()))
    voted = len(sandbox.ids("sample")) + len(sandbox.ids("unclear"))
    assert len(rows) + manifest.lost["bad imaging"] == voted
    for row in rows.to_pylist():
        true = truth[row["dr7objid"]]
        assert row["label"] == (true["kind"] if true["group"] == "sample" else None)
        assert all(row[name] == true[name] for name in ("specobjid", "plate", "mjd", "fiber"))
    assert all(rows[name].null_count == 0 for name in IMAGING_DEFINITIONS)
    assert rows["redshift"].null_count == len(rows) - manifest.spectra["usable"] > 0
    assert (
        derive_imaging(rows.to_batches()[0]).to_pydict()
        == rows.select(list(IMAGING_DEFINITIONS)).to_pydict()
    )


def test_each_galaxy_has_its_own_spectrum(sandbox, clean, rows_of):
    lines = download(
        sandbox, "SELECT specObjID, h_alpha_flux / h_alpha_cont AS ew FROM galSpecLine"
    )
    rows = rows_of(clean).filter(pc.field("asinh_ew_h_alpha").is_valid())
    expected = lines["ew"].take(pc.index_in(rows["specobjid"], lines["specObjID"]))
    np.testing.assert_allclose(np.sinh(rows["asinh_ew_h_alpha"]), expected, rtol=1e-5)


def test_a_catalogue_knows_its_columns_and_that_it_is_simulated(clean, tmp_path):
    roles = open_table(clean).roles
    sizes = [
        len(names) for names in (roles.features, roles.privileged, roles.privileged_candidates)
    ]
    assert sizes == [13, 8, 40]
    copy = open_table(shutil.copy(clean / "catalog.parquet", tmp_path))
    assert copy.simulated and read_manifest(clean).simulated
    assert copy.schema.field("g_r").metadata[b"unit"] == b"mag"


def test_a_refresh_fetches_nothing_even_on_another_port(settings, clean, tmp_path):
    shutil.copytree(clean, tmp_path, dirs_exist_ok=True)
    for seed in (3, 4):
        with Sandbox(galaxies=240, seed=seed) as other:
            manifest = build_catalog(settings(skyserver=other.url), tmp_path)
        assert manifest.requests == len(other.requests)
        assert (manifest.pages_fetched == 0) == (seed == 3)
        assert (manifest.content_hash == read_manifest(clean).content_hash) == (seed == 3)


def test_the_estimate_comes_first_and_is_right(sandbox, settings, tmp_path, caplog):
    with caplog.at_level("INFO", "lupi_catalogs"):
        manifest = build_catalog(settings(), tmp_path)
    assert f"about {manifest.pages_fetched} requests" in caplog.text


def test_cuts_are_settings(sandbox, settings, rows_of, tmp_path):
    votes = download(sandbox, "SELECT nvote, p_el, p_cs FROM zooSpec").to_pylist()
    cuts = Cuts(min_votes=30, agreement=0.8, mergers=False, complete_imaging=False, random_sample=0)
    passing = sum(v["nvote"] >= 30 and round(max(v["p_el"], v["p_cs"]), 3) >= 0.8 for v in votes)
    assert build_catalog(settings(cuts=cuts), tmp_path).rows == passing

    everything = cuts.model_copy(update={"keep_unlabelled": True, "min_spectrum_sn": 1e6})
    manifest = build_catalog(settings(cuts=everything), tmp_path)
    assert (manifest.rows, sum(manifest.classes.values())) == (len(votes), passing)
    assert rows_of(tmp_path)["d4000_n"].null_count == len(votes)
    with pytest.raises(CatalogError, match="no galaxy passes the cuts"):
        build_catalog(settings(cuts=Cuts(min_votes=500, random_sample=0)), tmp_path)


def test_every_galaxy_can_keep_its_votes(sandbox, settings, rows_of, tmp_path):
    votes = download(sandbox, "SELECT dr7objid,nvote,p_el,p_cs FROM zooSpec ORDER BY dr7objid")
    build_catalog(settings(cuts=Cuts(keep_unlabelled=True, complete_imaging=False)), tmp_path)
    rows = rows_of(tmp_path)
    assert rows["dr7objid"] == votes["dr7objid"]
    for name in ("nvote", "p_el", "p_cs"):
        assert rows[name].to_pylist() == pytest.approx(votes[name].to_pylist(), abs=1e-6)
    roles = open_table(tmp_path).roles
    assert roles.votes["spiral"] == "p_cs" and roles.fair is None


def test_a_catalogue_knows_its_bands_and_their_errors(sandbox, clean, rows_of):
    mags = open_table(clean).roles.mags
    assert list(mags.items()) == [(f"dered_{b}", f"modelMagErr_{b}") for b in "ugriz"]
    theirs = download(sandbox, "SELECT objID, modelMagErr_g FROM PhotoObjAll")
    rows = rows_of(clean).filter(pc.field("dr8objid").is_valid())
    expected = theirs["modelMagErr_g"].take(pc.index_in(rows["dr8objid"], theirs["objID"]))
    np.testing.assert_allclose(rows["modelMagErr_g"], expected, rtol=1e-5)


def test_a_released_catalogue_states_what_a_new_one_does(clean):
    old = open_table(Path(__file__).parents[1] / "fixtures" / "catalog-format-1").roles
    new = open_table(clean).roles
    assert old.ranges.items() <= new.ranges.items() and old.ranges["deVAB_i"] == (0, 1)
    assert old.derive == new.derive and old.derive["g_r"] == "dered_g - dered_r"
    assert "adds a random sample" in old.caution and not old.votes and not old.mags
    assert old.sources == new.sources == []  # simulated rows cite no survey


@pytest.mark.parametrize(
    "bad",
    [
        {"cuts": {"min_votes": "1 OR 1=1"}},
        {"cuts": {"agreement": "nan"}},
        {"votes_table": "zooSpec; DROP"},
        {"skyserver": "localhost"},
        {"bulk": {"gal_line": "lines.fit"}},
        {"typo": 1},
    ],
)
def test_bad_settings_are_refused(bad):
    with pytest.raises(ValidationError):
        CatalogSettings(**bad)


def test_bulk_files_give_the_archives_catalogue(sandbox, settings, clean, rows_of, tmp_path):
    def save(name, sql):
        rows = download(sandbox, sql)
        columns = {n.upper(): np.asarray(rows[n]) for n in rows.column_names if n != "specObjID"}
        table = astropy.table.Table(columns)
        table.write(tmp_path / name, format="fits" if ".fit" in name else "csv")
        return tmp_path / name

    info = "plateid, mjd, fiberid, z, z_warning, sn_median, v_disp, v_disp_err"
    bulk = BulkFiles(
        zoo_table2=save(
            "2.csv", "SELECT dr7objid AS objid, nvote, p_el, p_cs, p_mg, p_dk FROM zooSpec"
        ),
        gal_info=save("info.fit.gz", f"SELECT {info} FROM galSpecInfo"),
        gal_line=save("line.fit.gz", "SELECT * FROM galSpecLine"),
        gal_indx=save("indx.fit", "SELECT * FROM galSpecIndx"),
        mass=save("mass.fit", "SELECT lgm_tot_p50 AS median FROM galSpecExtra"),
        sfr=save("sfr.fit", "SELECT sfr_tot_p50 AS median FROM galSpecExtra"),
        ssfr=save("ssfr.fit", "SELECT specsfr_tot_p50 AS median FROM galSpecExtra"),
    )
    # The files have no `reliable` flag and no DR8 objID.
    cuts = Cuts(reliable_spectra=False)
    expected = build_catalog(settings(cuts=cuts), tmp_path / "archive")
    sandbox.requests.clear()
    assert build_catalog(settings(cuts=cuts, bulk=bulk), tmp_path / "bulk").lost == expected.lost
    assert {request.release for request in sandbox.requests} == {7}
    archive, from_files = (
        rows_of(tmp_path / n).drop_columns("dr8objid") for n in ("archive", "bulk")
    )
    assert from_files.equals(archive)

    bulk.mass = save("filtered.fit", "SELECT TOP 9 lgm_tot_p50 AS median FROM galSpecExtra")
    with pytest.raises(CatalogError, match=r"has 9 rows .* matched by row number"):
        build_catalog(settings(bulk=bulk), tmp_path / "bulk")


def test_verify_and_rebuild_name_a_changed_value(sandbox, clean, rows_of, tmp_path):
    assert verify_catalog(clean) == rebuild_catalog(clean, tmp_path / "same") == []

    folder = shutil.copytree(clean, tmp_path / "edited")
    rows = rows_of(folder).slice(1)
    colours = [9.0, *rows["g_r"].to_pylist()[1:]]
    place = rows.column_names.index("g_r")
    pq.write_table(rows.set_column(place, "g_r", [colours]), folder / "catalog.parquet")
    problems = " ".join(verify_catalog(folder))
    assert "catalog.parquet has changed" in problems and f"rows is {len(rows)}," in problems

    manifest = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(json.dumps(manifest | {"content_hash": "other"}))
    edited, added, changed = rebuild_catalog(folder, tmp_path / "same")
    assert edited.endswith("has changed since it was written")
    assert added == f"new rows: 1, such as {rows_of(clean)['dr7objid'][0]}"
    assert changed.startswith(
        f"changed values of g_r: 1, such as {rows['dr7objid'][0]}: 9.0 before"
    )

    (folder / "catalog.parquet").write_bytes(b"PAR1")
    assert "cannot read" in verify_catalog(folder)[-1]
    (folder / "manifest.json").write_text(json.dumps(manifest | {"format_version": 3}))
    with pytest.raises(CatalogError, match="upgrade lupi"):
        verify_catalog(folder)


def test_a_strangers_files_are_not_overwritten(settings, tmp_path):
    for name in ("catalog.parquet", "manifest.json"):
        (tmp_path / name).write_text("mine")
        with pytest.raises(CatalogError, match=name):
            build_catalog(settings(), tmp_path)
        assert (tmp_path / name).read_text() == "mine"


def test_a_catalogue_of_format_1_still_opens():
    folder = ROOT / "tests/fixtures/catalog-format-1"
    table = open_table(folder)
    assert table.simulated and table.roles.label == "label"
    assert sum(map(len, table.batches(table.roles.features))) == read_manifest(folder).rows == 40
    assert verify_catalog(folder) == []


def test_a_catalogue_of_format_1_rebuilds_as_it_was(tmp_path):
    folder = ROOT / "tests/fixtures/catalog-format-1"
    with Sandbox(galaxies=40) as same_sky:
        assert rebuild_catalog(folder, tmp_path, skyserver=same_sky.url) == []
    assert read_manifest(tmp_path).columns == read_manifest(folder).columns
    assert open_table(tmp_path).roles == open_table(folder).roles


def test_the_manual_names_every_column_and_setting():
    documented = set(re.findall(r"\w+", (ROOT / "docs/catalogues.md").read_text()))
    models = (CatalogSettings, Cuts, BulkFiles, Cleaning)
    assert {*CATALOG_SCHEMA.names, *(n for m in models for n in m.model_fields)} <= documented
