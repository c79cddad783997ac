"""In a catalogue's folder, only what lupi wrote is removed or replaced."""

import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from lupi_catalogs import (
    CatalogError,
    ImportSettings,
    build_catalog,
    import_catalog,
    rebuild_catalog,
    verify_catalog,
)

RELEASED = Path(__file__).parents[1] / "fixtures/catalog-format-1"


def put(file, text="mine"):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    return file


@pytest.fixture
def built(clean, tmp_path):
    return shutil.copytree(clean, tmp_path / "built")


@pytest.fixture
def own_table(tmp_path):
    return ImportSettings(table=put(tmp_path / "own.csv", "a,b\n1,2\n"))


@pytest.mark.parametrize("command", ["build", "rebuild", "import"])
@pytest.mark.parametrize("name", ["catalog.parquet", "manifest.json", ".lock"])
def test_a_strangers_file_is_refused_first(
    settings, clean, sandbox, own_table, tmp_path, command, name
):
    out = tmp_path / "out"
    mine = put(out / name)
    with pytest.raises(CatalogError, match=name):
        if command == "build":
            build_catalog(settings(), out)
        elif command == "rebuild":
            rebuild_catalog(clean, out)
        else:
            import_catalog(own_table, out)
    assert mine.read_text() == "mine" and not sandbox.requests


def test_a_manifest_vouches_only_for_the_files_that_it_lists(settings, sandbox, built, tmp_path):
    mine = put(built / "not_found.csv")
    ids = put(tmp_path / "ids.txt", str(sandbox.ids()[0]))
    with pytest.raises(CatalogError, match=r"not_found\.csv is in the way"):
        build_catalog(settings(ids=ids), built)
    assert not sandbox.requests
    build_catalog(settings(), built)
    assert mine.read_text() == "mine"


def test_an_edited_table_is_kept_and_a_damaged_one_is_mended(settings, built):
    file = built / "catalog.parquet"
    pq.write_table(pq.read_table(file).slice(0, 3), file)
    with pytest.raises(CatalogError, match="has changed since lupi wrote it"):
        build_catalog(settings(), built)
    assert pq.read_metadata(file).num_rows == 3
    file.write_bytes(file.read_bytes()[:100])
    build_catalog(settings(), built)
    assert verify_catalog(built) == []


def test_an_edited_list_is_kept_unless_it_is_what_is_built(settings, sandbox, built, own_table):
    ids = put(built / "catalog_ids.txt", text := f"{sandbox.ids()[0]}\n")
    with pytest.raises(CatalogError, match="has changed since lupi wrote it"):
        build_catalog(settings(), built)
    assert build_catalog(settings(ids=ids), built).rows == 1 and ids.read_text() == text
    put(ids)
    import_catalog(own_table, built)
    assert ids.read_text() == "mine" and not (built / "not_found.csv").exists()


def test_files_that_are_not_in_the_way_stay(settings, built):
    pages = next((built / ".pages").iterdir())
    mine = [put(built / "notes.txt"), put(pages / "mine.parquet")]
    build_catalog(settings(), built)
    assert verify_catalog(built) == []
    assert [file.read_text() for file in mine] == ["mine"] * 2


def test_a_released_catalogue_is_replaced(settings, tmp_path):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    assert build_catalog(settings(), tmp_path).rows > 200 and verify_catalog(tmp_path) == []
