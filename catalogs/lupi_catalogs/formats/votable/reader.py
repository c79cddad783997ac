"""VOTable, through astropy, after a quick pass over the file's outline."""

import base64
import io
import logging
import math
import re
import warnings
from typing import Any
from xml.parsers import expat

import numpy as np
from astropy.io import votable
from astropy.io.votable.exceptions import W30, W46, W51

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.formats.frames.reader import from_astropy
from lupi_catalogs.formats.streams import File
from lupi_catalogs.tables.limits import check_columns, check_unpacked
from lupi_catalogs.tables.sky_frames import frame_of, with_frame
from lupi_catalogs.tables.table import Table, choose_table

logger = logging.getLogger(__name__)


def open_votable(file: File, wanted: str | None) -> Table:
    """Read the first table in a file, or the one with a given number or name."""
    file.require_small()
    outline = _Outline(file)
    if "ERROR" in outline.statuses:
        raise CatalogError(f"{file.name} is a server's report of a failed query: {outline.report}")
    number = choose_table(file.path, dict(enumerate(outline.names)), wanted)
    with warnings.catch_warnings(action="ignore", record=True) as caught, file.open() as stream:
        for kind in (W30, W46, W51):  # Astropy's other warnings change no value.
            warnings.simplefilter("always", kind)
        parsed = votable.parse(stream.read, verify="warn", table_number=number)
        element = parsed.get_table_by_index(number)
        _mask_null_text(element, outline.streams.get(number))
        table = element.to_table(use_names_over_ids=True)
        frames = {
            system.ID: frame_of(system.system, system.equinox) for system in parsed.iter_coosys()
        }
        for field, column in zip(element.fields, table.itercols(), strict=True):
            column.description = with_frame(column.description, frames.get(field.ref))
        table.meta["infos"] = [(info.name, info.value) for info in element.infos]
    _report_changed_cells(file.name, [warning.message for warning in caught])
    if "OVERFLOW" in outline.statuses:
        logger.warning(
            f"The server cut {file.name} short at {len(table):,} rows (an OVERFLOW); "
            "raise MAXREC or VizieR's maximum, or query in parts."
        )
    return from_astropy(table, file.name, [str(file.path)])


def _report_changed_cells(name: str, caught: list[Any]) -> None:
    """Astropy clips, cuts or masks a cell that does not fit its FIELD."""
    for found in caught:
        if isinstance(found, W51):
            raise CatalogError(
                f"{name} has an integer too large for its FIELD ({_place(found)}); "
                'declare that FIELD as datatype="char" arraysize="*"'
            )
    if found := next((w for w in caught if isinstance(w, W46)), None):
        logger.warning(
            f"{name} has text longer than its FIELD says, which is cut ({_place(found)}). "
            'To keep it, give that FIELD arraysize="*".'
        )
    # IRSA writes null or a dash for a missing number.
    masked = (w for w in caught if isinstance(w, W30))
    if found := next((w for w in masked if not re.search("'(null|-+)'", str(w))), None):
        logger.warning(
            f"{name} has numbers that cannot be read, and are missing ({_place(found)})."
        )


def _place(warning: Any) -> str:
    about = votable.exceptions.parse_vowarning(str(warning))
    return f"line {about['nline']}: {about['message']}"


def _mask_null_text(element: Any, binary2: list[str] | None) -> None:
    """Astropy ignores both ways to mark a string as null: `VALUES null`, and BINARY2's flags."""
    fields, cells = element.fields, element.array
    text = {n: f for n, f in enumerate(fields) if f.datatype in ("char", "unicodeChar")}
    flags = _null_flags(binary2, fields, len(cells)) if text and binary2 else None
    for number, field in text.items():
        name = cells.dtype.names[number]
        if field.values.null is not None:
            cells.mask[name] |= cells.data[name] == field.values.null
        if flags is not None:
            cells.mask[name] |= flags[:, number]


def _null_flags(binary2: list[str], fields: list[Any], rows: int) -> Any:
    """Read the bits that begin each row of BINARY2, as an array of shape (n_rows, n_fields)."""
    read = io.BytesIO(base64.b64decode("".join(binary2))).read
    parsers = [field.converter.binparse for field in fields]
    flags = np.empty((rows, math.ceil(len(fields) / 8)), np.uint8)
    for row in flags:
        row[:] = list(read(len(row)))
        for parse in parsers:
            parse(read)
    return np.unpackbits(flags, axis=1, count=len(fields)).astype(bool)


class _Outline:
    """A file's tables and query statuses. It refuses sizes that astropy would try to allocate."""

    def __init__(self, file: File) -> None:
        self.names: list[str] = []
        self.statuses: set[str] = set()
        self.report = ""
        self.streams: dict[int, list[str]] = {}  # the base64 of each table in BINARY2
        self._name = file.name
        self._fields = self._row_bytes = self._rows = self._stated_rows = 0
        self._parser = expat.ParserCreate()
        self._parser.buffer_text = True
        self._parser.StartElementHandler = self._start
        with file.open() as stream:
            while chunk := stream.read(1 << 20):
                self._parser.Parse(chunk)
            self._parser.Parse(b"", True)

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        if (tag := tag.rpartition(":")[2]) == "TD":
            return
        self._parser.CharacterDataHandler = None
        if tag == "TR":
            self._rows += 1
        elif tag == "TABLE":
            self.names.append(attributes.get("name") or attributes.get("ID", ""))
            self._fields = self._row_bytes = self._rows = 0
            self._stated_rows = int(attributes.get("nrows") or 1)
        elif tag in ("FIELD", "PARAM"):
            size = math.prod(map(int, re.findall(r"\d+", attributes.get("arraysize", ""))))
            check_unpacked(4 * size, self._name)
            if tag == "FIELD":
                self._fields += 1
                self._row_bytes += 4 * size
                check_columns(self._fields, self._name)
        elif tag == "INFO" and attributes.get("name") == "QUERY_STATUS":
            self.statuses.add(attributes.get("value", "").upper())
            self._parser.CharacterDataHandler = self._add_to_report
        elif tag == "INFO" and "truncated result" in attributes.get("value", ""):
            self.statuses.add("OVERFLOW")  # VizieR's older way to say so.
        elif tag == "PARQUET" or (tag == "STREAM" and "href" in attributes):
            raise CatalogError(f"{self._name} keeps its rows in another file; name that one")
        elif tag == "BINARY2":
            self.streams[len(self.names) - 1] = []
        elif tag == "STREAM" and (stream := self.streams.get(len(self.names) - 1)) is not None:
            self._parser.CharacterDataHandler = stream.append
        check_unpacked(self._row_bytes * max(self._rows, self._stated_rows), self._name)

    def _add_to_report(self, text: str) -> None:
        self.report = " ".join(f"{self.report} {text}".split())[:300]
