"""A model of Galaxy Zoo learns from, and is scored on, a fair sample of the votes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import lupi
from lupi_catalogs import CatalogSettings, Cuts, ImportSettings, build_catalog, import_catalog
from lupi_catalogs.sandbox import Sandbox
from lupi_catalogs.sdss.sampling import RandomSample

pytestmark = pytest.mark.usefixtures("blank_figures")

QUICK = {"model": "knn", "tune": False, "folds": 2}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Catalogues of one sky: with a random sample, without, and from the first one's IDs."""
    root = tmp_path_factory.mktemp("votes")
    with Sandbox(galaxies=300, seed=1) as sky:
        listed = root / "sampled/catalog_ids.txt"
        for name, size, ids in [("sampled", 170, None), ("cut", 0, None), ("listed", 170, listed)]:
            cuts = Cuts(random_sample=size, mergers=False)
            settings = CatalogSettings(skyserver=sky.url, min_interval=0, cuts=cuts, ids=ids)
            build_catalog(settings, root / name)
    return root


def ids_where(folder, condition):
    return pq.read_table(folder / "catalog.parquet", filters=condition)["dr7objid"].to_pylist()


def test_the_draw_is_fair_on_real_votes(shared):
    votes = lupi.read_table(shared / "archives/rows/gz1_table2_rows.csv")
    ids, elliptical = pa.table({"dr7objid": np.asarray(votes["OBJID"])}), votes["P_EL"]
    drawn = np.asarray(RandomSample.of(1500, len(votes)).holds(ids))
    assert abs(drawn.sum() - 1500) < 3 * np.sqrt(1500)
    assert abs(elliptical[drawn].mean() - elliptical.mean()) < 3 * elliptical.std() / np.sqrt(1500)


def test_the_catalogue_is_the_papers_cut_and_a_sample_of_all(built):
    agreed = ids_where(built / "cut", None)
    drawn = ids_where(built / "sampled", pc.field("in_random_sample"))
    assert ids_where(built / "sampled", pc.field("label").is_valid()) == agreed
    assert ids_where(built / "sampled", None) == sorted({*agreed, *drawn})
    assert 140 < len(drawn) < 200 and 10 < len({*drawn} - {*agreed}) < 40


@pytest.mark.parametrize("name", ["sampled", "listed"])
def test_training_and_scoring_keep_to_the_sample(built, name):
    drawn = ids_where(built / "sampled", pc.field("in_random_sample"))
    result = lupi.train(built / name, **QUICK)
    assert (
        result.heldout["dr7objid"].tolist() == drawn and "votes_spiral" in result.heldout.colnames
    )
    assert not any("votes agree" in warning for warning in result.summary.warnings)
    assert lupi.evaluate(result.model, built / name).heldout["dr7objid"].tolist() == drawn


def test_a_study_compares_on_the_papers_cut_and_saves_a_model_of_the_sample(built):
    options = {"variants": ["knn", "gmlvq"], "splits": 2, "controls": False, **QUICK}
    new, old = (lupi.study(built / name, **options) for name in ("sampled", "cut"))
    for name in options["variants"]:
        assert new.summary.variants[name].error == old.summary.variants[name].error
    drawn = ids_where(built / "sampled", pc.field("in_random_sample"))
    assert new.heldout["dr7objid"].tolist() == drawn
    assert f"compared on the {old.summary.model.rows} rows whose votes agree" in str(new)


@pytest.mark.parametrize(("name", "asked"), [("cut", {}), ("sampled", {"label": "label"})])
def test_a_model_of_the_easy_galaxies_says_so_wherever_it_goes(built, name, asked, caplog):
    result = lupi.train(built / name, **QUICK, **asked)
    assert any("votes agree" in warning for warning in result.summary.warnings)
    caplog.clear()
    lupi.predict(result.model, built / "sampled")
    assert "votes agree" in caplog.text


def test_an_import_with_its_own_label_learns_that(built, tmp_path):
    ids = ids_where(built / "sampled", None)
    pq.write_table(pa.table({"dr7objid": ids, "own": [n % 2 for n in ids]}), tmp_path / "a.parquet")
    joins = [{"table": tmp_path / "a.parquet"}]
    import_catalog(
        ImportSettings(table=built / "sampled", joins=joins, label="own"), tmp_path / "c"
    )
    result = lupi.train(tmp_path / "c", **QUICK)
    assert result.model.classes == [0, 1] and len(result.heldout) == len(ids)
    assert not any("votes agree" in warning for warning in result.summary.warnings)
