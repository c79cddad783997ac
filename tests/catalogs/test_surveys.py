"""IDs, keys, positions and cells as real surveys write them. All values are made up."""

import astropy.units as u
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import votable
from astropy.table import Table

from lupi_catalogs import CatalogError, ImportSettings, Join, import_catalog, open_table
from lupi_catalogs.tables.fields import described
from lupi_catalogs.tables.id_columns import id_columns
from lupi_catalogs.tables.ids import exact_ids
from tests.catalogs.reading import columns_of, written

LONG = 4_295_806_720_000_123_457


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("solution_id designation source_id random_index", "source_id"),
        ("TILEID BRICKID BRICK_OBJID REF_ID FIBER TARGETID", "TARGETID"),
        ("parentObjectId ccdVisitId sourceId objectId", "objectId"),
        ("RELEASE BRICKID OBJID ls_id", "ls_id"),
        ("RELEASE BRICKID BRICKNAME OBJID", "BRICKID,OBJID"),
        ("TILENAME COADD_OBJECT_ID", "COADD_OBJECT_ID"),
        ("plateID fiberID specObjID bestObjID objID", "objID"),
        ("id specObjID bestObjID", "bestObjID"),
        ("uberID CATAID", "CATAID"),
        ("gaia_source_id id_str", "id_str"),
        ("id name source_id", "source_id"),
        ("FIELD_ID APOGEE_ID", "APOGEE_ID"),
        ("valid kepid", "kepid"),
        ("field_id tile_id PLATEID class_id id_type healpix_id grid ref_cat_id host_name", None),
    ],
)
def test_the_objects_id_is_told_from_the_others(names, expected):
    found = id_columns(pa.schema(dict.fromkeys(names.split(), pa.int64())))
    assert next(iter(found), None) == expected


def test_a_ucd_marks_an_id_of_any_name():
    ucds = {"recno": "meta.record", "Host": "meta.id.parent", "Seq": "meta.id", "N": "meta.id;obs"}
    fields = [described(name, pa.int64(), ucd=ucd) for name, ucd in ucds.items()]
    fields += [described("2MASX", pa.string(), ucd="meta.id;meta.main"), pa.field("resid", "f8")]
    assert id_columns(pa.schema(fields)) == ["2MASX", "Seq"]


def joined(folder, main, other, join=None, **choices):
    """Join two files, or two texts, and give the other table's column `kind`."""
    main, other = (
        written(folder, table, name) if isinstance(table, str) else table
        for table, name in [(main, "main.csv"), (other, "other.csv")]
    )
    settings = ImportSettings(table=main, joins=[Join(table=other, **join or {})], **choices)
    import_catalog(settings, folder / "out")
    return pq.read_table(folder / "out/catalog.parquet")["kind"].to_pylist()


def test_a_key_of_several_columns_joins_on_all_of_them(tmp_path, caplog):
    main = "plate,fiber\n1,23\n12,3\n12,0\n12,\n"
    other = "P,F,kind\n0012,3,a\n0001,23,b\n0012,0,c\n0012,,d\n"
    kinds = joined(tmp_path, main, other, {"id": "p,f"}, id="PLATE, fiber")
    assert kinds == ["b", "a", "c", None] and "repeat" not in caplog.text
    assert open_table(tmp_path / "out").roles.id == "plate,fiber"
    with pytest.raises(CatalogError, match="cannot join plate,fiber to P"):
        joined(tmp_path, main, other, {"id": "p"}, id="plate,fiber")


@pytest.mark.parametrize(
    ("real", "placeholder"),
    [
        (0, -9999),
        (-7, -1),
        (7, -99),
        (-LONG, 0),
        (LONG, -(2**63)),
        ("GAL7", -9999),
        ("GAL7", "None"),
    ],
)
def test_placeholder_ids_join_nothing(tmp_path, caplog, real, placeholder):
    main = f"id\n{real}\n{placeholder}\n{placeholder}\n"
    other = f"id,kind\n{placeholder},a\n{real},b\n"
    assert joined(tmp_path, main, other, id="id") == ["b", None, None]
    assert "repeat" not in caplog.text


def test_ids_that_gained_a_point_or_padding_stay_exact(tmp_path):
    pq.write_table(pa.table({"id": [f"{LONG}  "], "kind": ["a"]}), tmp_path / "padded")
    main = f"id\n{LONG}.0\n-{LONG}.0\n"
    assert joined(tmp_path, main, tmp_path / "padded", id="id") == ["a", None]
    with pytest.raises(CatalogError, match="floating-point"):
        exact_ids(pa.array([f"{float(LONG):.1f}", f"{LONG // 1000}000.0"]), "id")


def test_gaias_ids_are_not_taken_for_rounded_ones_of_sdss():
    ids = pa.array(587_000_000_000_000_000 // 1024 * 1024 + 128 * np.arange(9))
    assert exact_ids(ids, "source_id") == ids
    with pytest.raises(CatalogError, match="round number"):
        exact_ids(ids, "objid")


SKY = SkyCoord([10.5, 200.25, 359.9] * u.deg, [41.2, -60.5, 0.1] * u.deg)
SKY_TEXT = "ra,dec\n" + "".join(f"{c.ra.deg},{c.dec.deg}\n" for c in SKY)


@pytest.mark.parametrize("suffix", ["ecsv", "fits", "parquet"])
@pytest.mark.parametrize(("frame", "equinox"), [("fk4", "B1950"), ("fk5", "J1975")])
def test_a_skycoord_is_matched_in_its_own_frame(tmp_path, suffix, frame, equinox):
    moved = SKY.transform_to(SkyCoord(0, 0, unit="deg", frame=frame, equinox=equinox))
    Table({"c": moved, "kind": list("abc")}).write(other := tmp_path / f"other.{suffix}")
    assert joined(tmp_path, SKY_TEXT, other, radius=0.1) == list("abc")


def test_headers_names_and_descriptions_state_a_frame(tmp_path):
    old = SKY.fk4
    table = Table({"ra": old.ra.deg, "dec": old.dec.deg, "kind": list("abc")})
    Table(table, meta={"EQUINOX": 1950.0}).write(tmp_path / "header.fits")
    Table(table, names=["RA1950", "DE1950", "kind"]).write(tmp_path / "names.csv")
    Table(table, descriptions={"ra": "Right ascension (B1950)"}).write(tmp_path / "about.ecsv")
    tree = votable.from_table(table)
    system = votable.tree.CooSys(ID="old", system="eq_FK4", equinox="B1950")
    tree.resources[0].coordinate_systems.append(system)
    tree.get_first_table().fields[0].ref = "old"
    tree.to_xml(str(tmp_path / "coosys.vot"))
    import_catalog(ImportSettings(table=tmp_path / "header.fits"), tmp_path / "imported")
    for name in ("header.fits", "names.csv", "about.ecsv", "coosys.vot", "imported"):
        assert joined(tmp_path, SKY_TEXT, tmp_path / name, radius=0.1) == list("abc"), name

    Table({"c": SKY.galactic, "kind": list("abc")}).write(other := tmp_path / "galactic.ecsv")
    assert joined(tmp_path, SKY_TEXT, other, {"position": ("c.l", "c.b")}, radius=1) == list("abc")
    about = {"ra": "Right ascension (J2000), from B1950"}
    Table([SKY.ra.deg, SKY.dec.deg, list("abc")], names=table.colnames, descriptions=about).write(
        other := tmp_path / "precessed.ecsv"
    )
    assert joined(tmp_path, SKY_TEXT, other, radius=0.1) == list("abc")


@pytest.mark.parametrize(("names", "rows"), [("coord_ra,coord_dec", 2), ("ra,dec", 12)])
def test_positions_that_could_be_radians_need_their_unit(tmp_path, names, rows):
    ras = np.linspace(1, 5, rows)
    main = f"{names}\n" + "".join(f"{ra},0.5\n" for ra in ras)
    other = f"{names},kind\n{ras[0]},0.5,a\n{ras[1]},0.5001,b\n"  # 0.36 or 21 arcsec away
    with pytest.raises(CatalogError, match="in radians"):
        joined(tmp_path, main, other, radius=1)
    assert joined(tmp_path, main, other, radius=1, position_unit="rad")[:2] == ["a", None]
    assert joined(tmp_path, main, other, radius=1, position_unit="deg")[:2] == ["a", "b"]


def test_a_sentinel_is_no_position(tmp_path):
    other = "ra,dec,kind\n-888,-888,a\n200.25,-60.5,b\n"
    kinds = joined(tmp_path, SKY_TEXT, other, radius=1, cleaning={"sentinels": [-888]})
    assert kinds == [None, "b", None]


MRT = """Byte-by-byte Description of file: t.txt
--------------------------------------------------------------------------------
   Bytes Format Units   Label     Explanations
--------------------------------------------------------------------------------
   1-  6 F6.3   ---     z         ?=-99 Redshift
   8-  8 I1     ---     n         Number
--------------------------------------------------------------------------------
"""
ECSV = """# %ECSV 1.0
# ---
# delimiter: ','
# datatype:
# - {name: name, datatype: string}
# - {name: n, datatype: int64}
name,n
"""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "a,b,c\nTrue,FALSE,T\nfalse,,F\nNone,TRUE,T\n",
            {"a": [True, False, None], "b": [False, None, True], "c": ["T", "F", "T"]},
        ),
        (
            "g,n,bar\nNone,None,None\n1.5,2,weak\n2.5,3,strong\n",
            {"g": [None, 1.5, 2.5], "n": [None, 2, 3], "bar": ["None", "weak", "strong"]},
        ),
        ("name,r\nA1\0\0\0,17.5\nA234\0,16\n", {"name": ["A1", "A234"], "r": [17.5, 16]}),
        ("deg,mag\nra,r\n10.5,17\n11.5,18\n", {"ra": [10.5, 11.5], "r": [17, 18]}),
        (
            MRT + "  -125 1\n 0.500 2\n 2     3\n   -99 4\n",
            {"z": [-0.125, 0.5, 2, None], "n": [1, 2, 3, 4]},
        ),
        (ECSV + "#1,5\n# a remark\nb,6\n", {"name": ["#1", "b"], "n": [5, 6]}),
        ("galaxy,type\nM31,Sb\nM32,E\n", {"galaxy": ["M31", "M32"], "type": ["Sb", "E"]}),
    ],
)
def test_cells_and_headers_as_surveys_write_them(tmp_path, text, expected):
    assert columns_of(written(tmp_path, text)) == expected


@pytest.mark.parametrize("text", ["J0012+34,E\nJ1200-01,S\n", "Antennae,merger\nMice,merger\n"])
def test_a_first_row_of_words_like_the_rest_is_no_header(tmp_path, text):
    with pytest.raises(CatalogError, match="has no header"):
        open_table(written(tmp_path, text))
    assert len(columns_of(tmp_path / "table.csv", names=["a", "b"])["a"]) == 2
