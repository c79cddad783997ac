"""A sheet as one page to label on, which needs no server and no other file."""

import csv
import tempfile
from pathlib import Path

import pyarrow as pa
from jinja2 import Environment, PackageLoader, StrictUndefined

from lupi_catalogs import write_table
from lupi_flows.cluster.fingerprint import digest

_HIPS = (
    "https://alasky.cds.unistra.fr/hips-image-services/hips2fits"
    "?ra={ra}&dec={dec}&fov=0.02&width=384&height=384&format=jpg&hips=CDS/P/"
)
CUTOUT_SERVICES = {
    "Legacy Surveys": "https://www.legacysurvey.org/viewer/cutout.jpg"
    "?ra={ra}&dec={dec}&layer=ls-dr10&pixscale=0.2&size=384",
    "Pan-STARRS, from CDS": f"{_HIPS}PanSTARRS/DR1/color-i-r-g",
    "SDSS, from CDS": f"{_HIPS}SDSS9/color",
    "DSS2 (whole sky), from CDS": f"{_HIPS}DSS2/color",
}


def write_page(path: Path, sheet: pa.Table, **view: object) -> None:
    """Write the page. It saves the very cells of the CSV sheet, so that no ID becomes a number."""
    with tempfile.TemporaryDirectory(prefix="lupi-") as folder:
        write_table(file := Path(folder, "sheet.csv"), sheet.schema, sheet.to_batches, {})
        with file.open(encoding="utf-8", newline="") as text:
            columns, *rows = csv.reader(text)
    data = view | {"columns": columns, "rows": rows, "services": list(CUTOUT_SERVICES.items())}
    # Browsers share one store among local files, so work is kept under the sheet's own key.
    data["key"] = f"lupi-{digest(columns, rows)}"
    templates = Environment(
        loader=PackageLoader("lupi_flows.suggest"), autoescape=True, undefined=StrictUndefined
    )
    path.write_text(templates.get_template("page.html.j2").render(data=data), encoding="utf-8")
