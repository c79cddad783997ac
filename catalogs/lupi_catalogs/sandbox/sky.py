"""A seeded population of simulated galaxies, with their IDs and simulated votes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lupi_catalogs.sdss.columns.identifiers import spec_obj_id

Columns = dict[str, NDArray[Any]]

CLASSES = np.array(["elliptical", "spiral", "merger"])
_CLASS_SHARES = (0.40, 0.56, 0.04)
# The size of each group, as a share of the galaxies that pass the default cuts.
_GROUPS = {"sample": 1.0, "unclear": 0.15, "no spectrum": 0.03, "no votes": 0.02, "unknown": 0.02}
_FIBERS = 640


@dataclass(frozen=True)
class Sky:
    """The hidden truth, from which imaging, spectra and votes are all drawn."""

    ids: Columns
    group: NDArray[np.str_]
    kind: NDArray[np.intp]
    bulge: NDArray[np.float64]  # From 0, a pure disc, to 1.
    quiescence: NDArray[np.float64]  # From 0, a starburst, to 1.
    redshift: NDArray[np.float64]
    log_mass: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.kind)

    def among(self, *groups: str) -> NDArray[np.bool]:
        return np.isin(self.group, groups)

    @property
    def has_spectrum(self) -> NDArray[np.bool]:
        return ~self.among("no spectrum", "unknown")

    def truth(self) -> pa.Table:
        of_spectrum = ("specobjid", "plate", "mjd", "fiber")
        ids = {
            name: pa.array(values, mask=~self.has_spectrum if name in of_spectrum else None)
            for name, values in self.ids.items()
        }
        return pa.table({**ids, "group": self.group, "kind": CLASSES[self.kind]})


def draw_sky(galaxies: int, rng: np.random.Generator) -> Sky:
    sizes = [max(2, round(galaxies * share)) for share in _GROUPS.values()]
    group = rng.permutation(np.repeat(list(_GROUPS), sizes))
    n = len(group)
    kind = rng.choice(len(CLASSES), n, p=_CLASS_SHARES)
    # Red spirals and blue ellipticals make the classes overlap in colour.
    passive = rng.random(n) < np.array([0.97, 0.10, 0.35])[kind]
    bulge = rng.normal(np.array([0.82, 0.25, 0.50])[kind] + 0.12 * passive * (kind > 0), 0.12)
    quiescence = np.where(passive, rng.normal(0.88, 0.07, n), rng.normal(0.30, 0.15, n))
    return Sky(
        ids=_identifiers(n, rng),
        group=group,
        kind=kind,
        bulge=bulge.clip(0, 1),
        quiescence=quiescence.clip(0, 1),
        redshift=rng.lognormal(np.log(0.065) + 0.15 * (kind == 0), 0.35).clip(0.01, 0.3),
        log_mass=rng.normal(10.0 + 0.6 * quiescence + 0.5 * bulge, 0.3),
    )


def draw_votes(sky: Sky, rng: np.random.Generator) -> Columns:
    n, clear = len(sky), sky.among("sample")
    nvote = np.where(clear, rng.integers(51, 81, n), rng.integers(15, 70, n))
    lowest = np.where(clear, np.where(sky.kind == 2, 0.6, 0.95), 0.4)
    highest = np.where(clear, np.where(sky.kind == 2, 0.85, 1.0), np.where(sky.kind == 2, 0.5, 0.9))
    # Outside the sample, a few agree well but have too few votes.
    lowest = np.where(~clear & (nvote < 25), 0.9, lowest)
    winning = np.ceil(nvote * rng.uniform(lowest, np.maximum(lowest, highest))).astype(int)
    counts = rng.multinomial(nvote - winning, np.full(3, 1 / 3))
    votes = np.column_stack([counts, winning])
    votes[np.arange(n), sky.kind], votes[:, 3] = winning, counts[np.arange(n), sky.kind]
    # The archive holds three decimals that went through single precision.
    shares = (votes / nvote[:, None]).round(3).astype(np.float32).astype(np.float64)
    return {"nvote": nvote} | dict(zip(("p_el", "p_cs", "p_mg", "p_dk"), shares.T, strict=True))


def _identifiers(n: int, rng: np.random.Generator) -> Columns:
    # Galaxies fill the fields of each imaging run in turn, so the DR7 objIDs rise.
    place = np.cumsum(rng.integers(1, 200, n))
    number, field, column = place % 900 + 1, place // 900 % 400 + 11, place // 360_000
    frame = (1000 + column // 6) << 32 | (column % 6 + 1) << 29 | field << 16
    # Spectra are taken in another order.
    slot = rng.permutation(n)
    plate, fiber = 266 + slot // _FIBERS, slot % _FIBERS + 1
    mjd = 51_600 + (plate - 266) * 2
    return {
        "dr7objid": 1 << 59 | 40 << 48 | frame | number,
        "dr8objid": 2 << 59 | 301 << 48 | frame | (number * 7 % 901),
        "specobjid": spec_obj_id(plate, mjd, fiber),
        "plate": plate,
        "mjd": mjd,
        "fiber": fiber,
    }
