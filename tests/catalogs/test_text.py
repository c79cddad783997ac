"""Text whose header, separator, encoding or format needs working out."""

import gzip
import random
import zipfile

import pytest

from lupi_catalogs import CatalogError, open_table
from tests.catalogs.reading import columns_of, written

BODY = "1 17.25 3.5\n2 18.5 2.25\n"
ROWS = {"id": [1, 2], "mag": [17.25, 18.5], "r50": [3.5, 2.25]}
RULE = "-" * 80
DESCRIPTION = f"""Byte-by-byte Description of file: tab*.dat
{RULE}
   Bytes Format Units  Label  Explanations
{RULE}
       1 I1     ---    id     Number
   3-  7 F5.2   mag    mag    Magnitude
   9- 12 F4.2   arcsec r50    Size
{RULE}
"""
FIXED = "1 17.25 3.50\n2 18.50 2.25\n"
TEXTS = {
    "remark below": f"# id mag r50\n# sizes are arcsec\n{BODY}",
    "remark above": f"# made by hand\n# id mag r50\n{BODY}",
    "wide title": f"Galaxies in Coma\nid mag r50\n{BODY}",
    "wide title, commented header": f"Galaxies in Coma\n# id mag r50\n{BODY}",
    "commented units": f"# id mag r50\n# - mag arcsec\n# --- --- ---\n{BODY}",
    "bracketed units": f"id mag r50\n[-] [AB] [arcsec]\n{BODY}",
    "units below a commented header": f"# id mag r50\n- mag arcsec\n{BODY}",
    "sparse units": "id,mag,r50\n,,arcsec\n" + BODY.replace(" ", ","),
    "spaces and decimal commas": "id mag r50\n" + BODY.replace(".", ","),
    "stated separator": "sep=:\nid:mag:r50\n" + BODY.replace(" ", ":"),
    "fortran": "id mag r50\n1 1.725D+01 .35d1\n2 185D-01 2.25D0\n",
    "sextractor": f"# 1 id Number\n# 2 mag Total magnitude\n# 3 r50 Size [arcsec]\n{BODY}",
    "ipac": "\\a = 1\n|id | mag   | r50  |\n|int| double| real |\n"
    " 1   17.25   3.5\n 2   18.5    2.25\n",
    "dashes for units": "id,mag,r50\n-,-,-\n" + BODY.replace(" ", ","),
    "mrt, blank lines": f"{DESCRIPTION}{FIXED}\n  \n",
    "vizier's own units": "id\tmag\tr50\nSeq\tABmagn\tarcsec\n---\t-\t----\n"
    + BODY.replace(" ", "\t"),
    "rdb": "id\tmag\tr50\nN\t5N\tN\n" + BODY.replace(" ", "\t"),
    "mrt": f"Title: Simulated\n{'=' * 80}\n{DESCRIPTION}{FIXED}",
    "latex": "\\begin{tabular}{ccc}\nid & mag & r50\\\\\n1 & $17.25$ & 3.5\\\\\n"
    "2 & 18.5 & 2.25\n\\end{tabular}",
}


@pytest.mark.parametrize("form", TEXTS)
def test_headers_and_formats(tmp_path, form):
    assert columns_of(written(tmp_path, TEXTS[form])) == ROWS


@pytest.mark.parametrize("note", ['"bar; ring"', "CHILD|EDGE", "a;b;c", "NGC 12", "x|1"])
@pytest.mark.parametrize("title", ["", "My 3 galaxies\n"])
@pytest.mark.parametrize("plain_rows", [0, 20])
def test_other_separators_inside_cells(tmp_path, note, title, plain_rows):
    rows = ["7,0.5,plain"] * plain_rows + [f"7,0.5,{note}"] * 3
    found = columns_of(written(tmp_path, title + "\n".join(["id,x,note", *rows])))
    assert list(found) == ["id", "x", "note"] and found["note"][-1] == note.strip('"')


@pytest.mark.parametrize("cell", ["<0.1", "S", "unknown", "m"])
@pytest.mark.parametrize("header_line", [None, 1])
def test_a_word_in_the_first_row_does_not_make_it_units(tmp_path, cell, header_line):
    path = written(tmp_path, f"name,z,kind\nJ1,{cell},S\nJ2,1,E\nJ3,2,E\nJ4,3,E\n")
    assert columns_of(path, header_line=header_line)["z"] == [cell, "1", "2", "3"]


def test_a_column_may_be_named_like_a_word_of_prose(tmp_path):
    assert list(columns_of(written(tmp_path, f"# sizes are arcsec\n# id mx my\n{BODY}"))) == [
        "id",
        "mx",
        "my",
    ]


def test_a_header_in_doubt_is_refused_until_it_is_named(tmp_path):
    for content in (f"Coma cluster sample\nid mag r50\n{BODY}", f"#x y z1\n#id mag r50\n{BODY}"):
        with pytest.raises(CatalogError, match=r"ambiguous.*line 1.*line 2.*--header-line"):
            columns_of(written(tmp_path, content))
        assert columns_of(tmp_path / "table.csv", header_line=2) == ROWS


def test_a_guess_is_said_aloud(tmp_path, caplog):
    columns_of(written(tmp_path, TEXTS["wide title"]))
    assert "line 2 is taken as the header" in caplog.text
    path = written(tmp_path, "a;b,c;d\n1;2,3;4\n5;6,7;8\n")
    assert columns_of(path, separator="comma") == {"a;b": ["1;2", "5;6"], "c;d": ["3;4", "7;8"]}
    columns_of(written(tmp_path, "a,b|c|d,e\n1,2|3|4,5\n"))
    assert "',' fits too; choose with --separator" in caplog.text
    columns_of(written(tmp_path, "x;votes\n0,5;1.500\n"))
    assert "column votes has points" in caplog.text


def test_an_accent_typed_in_two_ways_is_one_class(tmp_path):
    assert columns_of(written(tmp_path, "kind\n\xe9\ne\u0301\n")) == {"kind": ["\xe9"] * 2}


def test_the_columns_of_a_headerless_file_can_be_named(tmp_path):
    path = written(tmp_path, f"Simulated galaxies, by number, magnitude and size\n\n{BODY}")
    with pytest.raises(CatalogError, match=r"has no header.*3 columns with --names"):
        columns_of(path)
    assert columns_of(path, names=list(ROWS)) == ROWS
    with pytest.raises(CatalogError, match="has 3 columns, but --names has 2"):
        columns_of(path, names=["a", "b"])
    assert columns_of(written(tmp_path, "a,E\nb,S\n"), names=["n", "k"])["k"] == ["E", "S"]
    path = written(tmp_path, "a,<0.1\nb,1\nc,2\nd,3\n")
    assert columns_of(path, names=["n", "z"])["n"] == list("abcd")
    assert columns_of(written(tmp_path, f"a b c\n{BODY}"), names=list(ROWS)) == ROWS


def test_units_are_kept(tmp_path):
    for form in ("commented units", "bracketed units", "sparse units", "sextractor", "mrt"):
        field = open_table(written(tmp_path, TEXTS[form])).schema.field("r50")
        assert field.metadata[b"unit"] == b"arcsec"


def test_fixed_width_with_gaps(tmp_path):
    path = written(tmp_path, "id  z     name\n007       NGC 4889\n012 0.023 IC 1\n")
    expected = {"id": ["007", "012"], "z": [None, 0.023], "name": ["NGC 4889", "IC 1"]}
    assert columns_of(path, format="fixed_width") == expected
    with pytest.raises(CatalogError, match="there is no format 'fixed'; choose from aastex"):
        columns_of(path, format="fixed")


def test_a_cds_table_is_read_by_its_readme(tmp_path):
    readme = written(tmp_path, f"File Summary:\n{DESCRIPTION}(End)\n", "ReadMe")
    assert columns_of(written(tmp_path, gzip.compress(FIXED.encode()), "table1.dat.gz")) == ROWS
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.write(readme, "J_1/ReadMe")
        archive.writestr("J_1/table1.dat", FIXED)
    assert columns_of(tmp_path / "all.zip") == ROWS
    with pytest.raises(CatalogError, match="is a ReadMe"):
        columns_of(readme)


def test_a_position_in_parts_is_put_together(tmp_path):
    parts = ["1-2 I2 h RAh", "4-5 I2 min RAm", "7-10 F4.1 s RAs", "12 A1 --- DE-"]
    parts += ["13-14 I2 deg DEd", "16-17 I2 arcmin DEm"]
    head = DESCRIPTION.split("\n")[:4] + [f"  {part} ? J2000" for part in parts]
    path = written(tmp_path, "\n".join([*head, RULE, "10 30 36.0 -00 30", "01 00      +20 15"]))
    found = columns_of(path)
    assert open_table(path).position == ("RAdeg", "DEdeg")
    assert found["RAdeg"] == pytest.approx([157.65, 15]) and found["DEdeg"] == [-0.5, 20.25]


def test_one_of_several_tables_is_chosen(tmp_path, caplog):
    path = written(tmp_path, "#Table\tn:\nid\tx\n1\t2\n\n#Name: s\n#Table\ts:\nid\ty\n3\t4\n")
    assert columns_of(path) == {"id": [1], "x": [2]}
    assert "holds 2 tables ([0] n, [1] s)" in caplog.text
    assert columns_of(f"{path}[S]") == columns_of(f"{path}[1]") == {"id": [3], "y": [4]}
    with pytest.raises(CatalogError, match=r"no table \[2\]"):
        columns_of(f"{path}[2]")

    with zipfile.ZipFile(tmp_path / "two.zip", "w") as archive:
        archive.writestr("d/a.csv", "x\n1\n")
        archive.writestr("d/b.csv", "x\n2\n")
    assert columns_of(tmp_path / "two.zip[b.csv]") == {"x": [2]}
    with pytest.raises(CatalogError, match="a zip of 2 files"):
        columns_of(tmp_path / "two.zip")


def test_an_empty_row_keeps_its_place_unless_the_rows_have_ids(tmp_path, caplog):
    assert columns_of(written(tmp_path, "a,b\n1,...\n,\n# x\n,\n---,2\n")) == {
        "a": [1, None, None, None],
        "b": [None, None, None, 2],
    }
    assert columns_of(written(tmp_path, 'a\n1\n""\n2\n')) == {"a": [1, None, 2]}
    assert columns_of(written(tmp_path, "ID,b\n1,5\n,\n2,\n")) == {"ID": [1, 2], "b": [5, None]}
    assert "skipped, with no ID: 1" in caplog.text


def test_a_quoted_cell_may_hold_a_line_like_a_comment(tmp_path):
    found = columns_of(written(tmp_path, 'x,note\n1,3.5"\n# gone\n2,"one\n# two"\n3,z\n'))
    assert found["note"] == ['3.5"', "one\n# two", "z"]


def test_encodings(tmp_path, caplog):
    content = "id,site\n" + "1,Kraków\n" * 3 + "2,Łódź\n"
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        assert columns_of(written(tmp_path, content.encode(encoding)))["site"][-1] == "Łódź"
    assert not caplog.text
    path = written(tmp_path, content.encode("cp1250"))
    assert columns_of(path, encoding="cp1250")["site"][-1] == "Łódź" and not caplog.text
    columns_of(path)
    assert "read as Windows-1252" in caplog.text and "--encoding" in caplog.text
    with pytest.raises(CatalogError, match="not all utf-8 text"):
        columns_of(path, encoding="utf-8")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_a_late_accent_is_read_wherever_the_sample_ends(tmp_path, encoding):
    plain, word = "id,word\n" + f"1,{'x' * 1021}\n" * 1023, "é±€µñ" * 300
    for padding in range(3):  # The first megabyte ends inside the word.
        content = f"{plain}1,{'x' * padding}{word}\n"
        assert columns_of(written(tmp_path, content.encode(encoding)))["word"][-1].endswith(word)


def test_plain_ascii_draws_no_word_from_any_library(tmp_path, caplog):
    with caplog.at_level("DEBUG"):
        assert columns_of(written(tmp_path, "id,x\n1,2\n")) == {"id": [1], "x": [2]}
    assert not caplog.text


def test_gaias_nulls_are_found_however_late_in_an_ecsv(tmp_path):
    columns = "# - {name: x, datatype: float64}\n# - {name: kind, datatype: string}\n"
    head = f"# %ECSV 1.0\n# ---\n# delimiter: ','\n# datatype:\n{columns}x,kind\n"
    found = columns_of(written(tmp_path, head + f"1.{'0' * 1000},NA\n" * 5000 + "null,-\n"))  # 5 MB
    assert found == {"x": [1] * 5000 + [None], "kind": ["NA"] * 5000 + ["-"]}


def test_damaged_text_is_read_or_refused_plainly(tmp_path):
    """Fuzz: whatever is done to a file, the result is a table or one line of message."""
    rng = random.Random(0)
    pieces = [*"\"',;|\t #\n\r\0\\-.eD9&", "é", "\ufeff", "\n\n", "sep=", "#Table1\n", "9" * 30]
    seeds = [*TEXTS.values(), 'id,note\n1,"a, b"\n2,\n', "x\n1\n"]
    read = 0
    for _ in range(600):
        text = list(rng.choice(seeds))
        for _ in range(rng.randint(1, 4)):
            start = rng.randrange(len(text) + 1)
            text[start : start + rng.choice([0, 0, 1, 5, 999])] = rng.choice(["", *pieces])
        content = "".join(text).encode(
            rng.choice(["utf-8", "utf-8", "utf-16", "cp1252"]), "replace"
        )
        try:
            found = columns_of(written(tmp_path, content))
        except CatalogError as error:
            assert "table.csv" in str(error) and "\n" not in str(error), content
            # Only astropy's formats may be refused in a library's words.
            cause = error.__cause__
            assert "cannot read" not in str(error) or _is_astropys(cause), content
        else:
            read += 1
            assert len({len(cells) for cells in found.values()}) == 1, content
    assert 100 < read < 550


def _is_astropys(error):
    trace = error.__traceback__
    while trace and "astropy/io" not in trace.tb_frame.f_code.co_filename.replace("\\", "/"):
        trace = trace.tb_next
    return trace is not None
