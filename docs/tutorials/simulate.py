"""Write the tutorials' simulated tables into the current folder. They say nothing of galaxies."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lupi_catalogs import Roles
from lupi_catalogs.tables.parquet import with_roles

rng = np.random.default_rng(0)


def photometry(count: int, first_id: int, ra: float) -> tuple[dict, np.ndarray]:
    """Give the columns of one field, and the hidden age that decides each galaxy's class."""
    age = rng.choice([-1.0, 1.0], count) + rng.normal(0, 0.6, count)
    dust, mag_r = rng.normal(size=count), rng.uniform(14, 18, count)
    radius = 10 ** rng.normal(0.4, 0.15, count)
    mag_g = mag_r + 0.75 + 0.03 * age + 0.10 * dust + rng.normal(0, 0.02, count)
    columns = {
        "objid": first_id + np.arange(count),
        "ra": ra + rng.uniform(-5, 5, count),
        "dec": rng.uniform(-5, 5, count),
        "mag_u": mag_g + 1.5 + 0.13 * age + 0.18 * dust + rng.normal(0, 0.04, count),
        "mag_g": mag_g,
        "mag_r": mag_r,
        "r50": radius,
        "r90": radius * (2.7 + 0.15 * age + rng.normal(0, 0.3, count)),
    }
    return columns, age


def write(columns: dict, path: Path) -> None:
    table = pa.table(columns)
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table.cast(with_roles(table.schema, Roles(simulated=True))), path)


# A small field with spectra for most galaxies, and with labels and votes.
n = 1000
galaxies, age = photometry(n, first_id=1000, ra=180)
no_spectrum, nvote = rng.random(n) > 0.8, rng.integers(10, 60, n)
p_el = rng.binomial(nvote, 1 / (1 + np.exp(-3 * age))) / nvote
galaxies |= {
    "d4000": pa.array(1.6 + 0.25 * age + rng.normal(0, 0.03, n), mask=no_spectrum),
    "log_sigma": pa.array(2.1 + 0.12 * age + rng.normal(0, 0.05, n), mask=no_spectrum),
    "kind": pa.array(np.where(age > 0, "elliptical", "spiral"), mask=rng.random(n) > 0.5),
    "nvote": nvote,
    "p_el": p_el,
    "p_cs": 1 - p_el,
}
write(galaxies, Path("galaxies.parquet"))

# The same field with whole spectra: a break that grows with age, and a line that fades.
own, pixel = np.random.default_rng(1), np.arange(400)
flux = 1 - np.outer(0.3 + 0.1 * age, pixel < 60) + own.normal(0, 0.1, (n, 400))
flux += np.outer(np.exp(-age), np.exp(-((pixel - 330) ** 2) / 4))
flux[own.random(flux.shape) < 0.02] = np.nan
write(galaxies | {"flux": pa.array(list(flux), mask=no_spectrum)}, Path("spectra.parquet"))

# A survey with photometry alone, as a HATS catalogue of two HEALPix pixels.
for pixel, ra in ((5, 90), (6, 180)):
    partition = Path(f"survey/dataset/Norder=0/Dir=0/Npix={pixel}.parquet")
    write(photometry(2000, first_id=100_000 * pixel, ra=ra)[0], partition)
Path("survey/hats.properties").write_text(
    "obs_collection=simulated\ndataproduct_type=object\nhats_col_ra=ra\nhats_col_dec=dec\n"
)

# A deep field, noisier and bluer toward its faint end, in which mostly bright rows have labels.
mag_r = own.uniform(20, 24, 8000)
elliptical = own.random(8000) < 0.55 - 0.08 * (mag_r - 20)
u_g, g_r = own.normal([1.2 + 0.5 * elliptical, 0.6 + 0.3 * elliptical], 0.06 * (mag_r - 17.5))
truth = np.where(elliptical, "elliptical", "spiral")
hidden = own.random(8000) > 0.05 + 0.7 / (1 + np.exp(3 * (mag_r - 21)))
deep = {"objid": 10_000 + np.arange(8000), "mag_r": mag_r, "u_g": u_g, "g_r": g_r}
write(deep | {"kind": pa.array(truth, mask=hidden), "truth": truth}, Path("deep.parquet"))

# A deeper field, in which mostly the bright galaxies have a redshift.
n, own = 3000, np.random.default_rng(2)
redshift = own.gamma(5, 0.12, n)
mag_i = 21.5 + redshift + own.normal(0, 0.7, n)
field = {"objid": 10_000 + np.arange(n)}
for band, colour in (("g", 0.9 * redshift + np.sin(2 * redshift)), ("r", 0.9 * redshift), ("i", 0)):
    error = 0.04 * 10 ** (0.3 * (mag_i + colour - 22.5))
    field |= {band: own.normal(mag_i + colour, np.hypot(error, 0.03)), f"{band}_err": error}
unknown = own.random(n) > 0.05 + 0.5 / (1 + np.exp(5 * (field["r"] - 22)))
field |= {"redshift": pa.array(redshift, mask=unknown), "true_redshift": redshift}
write(field, Path("field.parquet"))
