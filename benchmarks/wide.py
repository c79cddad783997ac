"""`lupi train` on hubble_class with wide inputs: simulated spectra, and many simulated columns."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.command import judge
from benchmarks.data import simulated_spectra
from benchmarks.peak import cpu_seconds
from benchmarks.skies import predict, trained
from benchmarks.surveys import SDSS
from benchmarks.train import TABLE, train
from lupi_catalogs.tables.arrow_types import matrix_column
from lupi_core import SoftGMLVQ


def spectra_of(real: pa.Table, n_pixels: int) -> np.ndarray:
    """Simulate a spectrum from each galaxy's real mass, star formation and dispersion."""
    hidden = np.column_stack([real[name] for name in ("log_mass", "log_ssfr", "v_disp")])
    hidden = (hidden - np.nanmedian(hidden, axis=0)) / np.nanstd(hidden, axis=0)
    return simulated_spectra(hidden, n_pixels)


def main() -> None:
    print("lupi train on hubble_class, with simulated spectra as privileged data")
    real, (five, summary) = pq.read_table(TABLE), train(TABLE)
    print(f"  five real columns: {five}; log loss {summary.model.log_loss:.4f}")
    with tempfile.TemporaryDirectory() as name:
        path = Path(name, "t.parquet")
        for n_pixels in (1000, 3000, 10_000):
            flux = matrix_column(spectra_of(real, n_pixels))
            pq.write_table(real.append_column("flux", flux), path)
            cost, summary = train(path, privileged="flux")
            print(f"  {n_pixels:,} pixels: {cost}; log loss {summary.model.log_loss:.4f}")
            if n_pixels == 3000:
                judge("CPU time over five columns'", cost.cpu_seconds / five.cpu_seconds, 4)
                pq.write_table(pa.concat_tables([real.append_column("flux", flux)] * 3), path)
                cost = predict(trained("hubble_class", path.parent), path, "--keep", "flux[5]")
                print(f"  predict --keep 'flux[5]' on {3 * len(real):,} rows: {cost}")
        for width in (100, 1000):
            columns = {f"z{k}": 1e17 * z for k, z in enumerate(spectra_of(real, width).T)}
            pq.write_table(
                pa.table(dict(zip(real.column_names, real.columns, strict=True)) | columns), path
            )
            cost, summary = train(path, privileged=" ".join(columns))
            print(f"  {width:,} plain columns: {cost}; log loss {summary.model.log_loss:.4f}")

    known = real.filter(real["hubble_class"].is_valid())
    X, y = np.column_stack([known[name] for name in SDSS.split()]), known["hubble_class"].to_numpy()
    for width in (100, 1000):
        wide = np.hstack([X, np.random.default_rng(0).normal(size=(len(X), width - X.shape[1]))])
        seconds, _ = cpu_seconds(lambda rows=wide: SoftGMLVQ(0).fit(rows, y), 1)
        print(f"  one fit to {len(X):,} rows of {width:,} features, ten real: {seconds:.1f} s")


if __name__ == "__main__":
    main()
