"""What placebos, references and curves do to a dataset before it is fitted."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from lupi_core.inputs import Inputs
from lupi_core.protocol.dataset import UNLABELLED, Dataset
from lupi_core.protocol.splits import shuffled_within, with_fewer_labels

Control = Literal["", "shuffled", "shuffled-in-class", "labels-only", "whitened", "sees-spectra"]


class Thinning(NamedTuple):
    """A share of the training spectra, or a number of training labels."""

    curve: Literal["spectra", "labels"]
    value: float


def under_control(data: Dataset, control: Control, seed: int) -> Dataset:
    """Treat the spectra as a control asks. A shuffle keeps which rows have a whole one, or none."""
    if control == "sees-spectra":
        return replace(data, inputs=Inputs(np.hstack([data.X, data.Z])))
    if control not in ("shuffled", "shuffled-in-class"):
        return data
    alike = data.codes if control == "shuffled-in-class" else data.labelled.astype(np.int64)
    missing = np.isnan(data.Z)
    alike = np.where(missing.any(axis=1), -3 - (alike - UNLABELLED), alike)
    alike = np.where(missing.all(axis=1), -2, alike)
    return replace(data, Z=data.Z[shuffled_within(alike, seed)])


def thinned(data: Dataset, point: Thinning, seed: int) -> Dataset:
    """Hide labels or spectra. With one seed, a curve's smaller samples lie inside its larger."""
    if point.curve == "labels":
        fewer = with_fewer_labels(data.codes, int(point.value), seed)
        return data.with_labels_hidden(fewer == UNLABELLED)
    ranks = np.random.default_rng(seed).permutation(len(data))
    lost = ranks >= round(point.value * len(ranks))
    spectra = None if data.spectra is None else np.where(lost[:, None], np.nan, data.spectra)
    return replace(data, Z=np.where(lost[:, None], np.nan, data.Z), spectra=spectra)
