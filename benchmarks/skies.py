"""Real models, and large tables for them: real galaxies, resampled with a little jitter."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.command import GROUP_ROWS, Cost, run_lupi
from benchmarks.surveys import DATA, SDSS, SDSS_SPECTRA

HUBBLE, VIPERS = DATA / "galaxies/sdss_clean.parquet", DATA / "redshifts/vipers.parquet"
BANDS = ",".join(f"{band}={band}_err" for band in "ugriz")
# Each model's training table, the columns that it needs, and how it is trained.
MODELS = {
    "hubble_class": (
        HUBBLE,
        SDSS.split(),
        f"--label hubble_class --features {','.join(SDSS.split())} "
        f"--privileged {','.join(SDSS_SPECTRA.split())}",
    ),
    "VIPERS classes": (VIPERS, BANDS.replace("=", ",").split(","), f"--label class --mags {BANDS}"),
    "VIPERS redshifts": (
        VIPERS,
        BANDS.replace("=", ",").split(","),
        f"--quantity redshift --mags {BANDS}",
    ),
}


def trained(name: str, folder: Path) -> Path:
    table, _, flags = MODELS[name]
    run_lupi("train", table, *flags.split(), "--folds", 2, "--out", folder / name)
    return folder / name


def predict(model: Path, table: Path, *flags: object, out: str = "out.parquet") -> Cost:
    return run_lupi("predict", model, table, *flags, "--out", f"{model.parent}/{out}")


def resampled(name: str, n_rows: int, gappy: tuple[str, ...] = ()) -> Iterator[pa.Table]:
    """Yield rows with IDs and positions. Each `gappy` column is missing in 30% of them."""
    real = pq.read_table(MODELS[name][0], columns=MODELS[name][1])
    for start in range(0, n_rows, GROUP_ROWS):
        rng, count = np.random.default_rng(start), min(GROUP_ROWS, n_rows - start)
        drawn = rng.integers(len(real), size=count)
        columns = {"objid": 587727178986356823 + start + np.arange(count)}
        columns |= {"ra": rng.uniform(0, 360, count), "dec": rng.uniform(-10, 60, count)}
        for title, values in zip(real.column_names, map(np.asarray, real.columns), strict=True):
            # Without jitter Parquet would store a dictionary. Codes such as -99 stay as they are.
            jitter = 1 + 1e-4 * rng.standard_normal(count) * (np.abs(values[drawn]) < 90)
            columns[title] = values[drawn] * jitter
        for title in gappy:
            columns[title][rng.random(count) < 0.3] = np.nan
        yield pa.table(columns)


def as_one_file(path: Path, parts: Iterator[pa.Table]) -> Path:
    with pq.ParquetWriter(path, (first := next(parts)).schema) as writer:
        writer.write_table(first)
        for part in parts:
            writer.write_table(part)
    return path


def as_partitions(folder: Path, parts: Iterator[pa.Table], rows: int = 500) -> Path:
    """Write a HATS catalogue. The positions are random, which labelling does not mind."""
    slices = (part.slice(start, rows) for part in parts for start in range(0, len(part), rows))
    for pixel, table in enumerate(slices):
        file = folder / f"dataset/Norder=6/Dir={pixel // 10_000 * 10_000}/Npix={pixel}.parquet"
        file.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table, file)
    (folder / "hats.properties").write_text(
        "obs_collection=resampled\ndataproduct_type=object\nhats_col_ra=ra\nhats_col_dec=dec\n"
    )
    return folder
