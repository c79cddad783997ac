"""Checks on a fitted model's arrays, which may have come from a damaged file."""

from functools import partial
from typing import Any

import numpy as np

from lupi_core.checks.fitted import (
    fitted_classes,
    fitted_floats,
    fitted_indices,
    fitted_width,
    require,
)
from lupi_core.soft.encoder import checked_encoder
from lupi_core.soft.gaps import MOST_COMPONENTS

# Larger numbers than any fit gives, and small enough that no product of them overflows.
LARGEST = 1e12


def check_fitted(model: Any) -> None:
    """Raise ValueError unless a `SoftGMLVQ`'s fitted attributes make a usable model."""
    classes = fitted_classes(model)
    maps = sound_array(model, "maps_", None, None, checked_space(model))
    owners = fitted_indices(model, "owners_", len(maps), below=len(classes))
    covered = (owners[1:] >= owners[:-1]).all() and len(np.unique(owners)) == len(classes)
    require(model, covered, "owners_ must hold every class's index, in rising order")


def sound_array(model: Any, name: str, *shape: int | None, largest: float = LARGEST) -> Any:
    values = fitted_floats(model, name, *shape)
    require(model, values.dtype == np.float64 and values.size, f"{name} must hold float64")
    require(model, np.abs(values).max() < largest, f"{name} must be below {largest:g}")
    return values


def checked_space(model: Any) -> int:
    """Check the attributes that take features to coordinates, and return the number of these."""
    width, array = fitted_width(model), partial(sound_array, model)
    weight = getattr(model, "fitted_weight_", None)
    is_positive = isinstance(weight, float) and 0 < weight < np.inf
    require(model, is_positive, "fitted_weight_ must be positive")

    width = checked_encoder(model, width).width(width)
    scaling = array("scaling_", 4, width, largest=np.inf)
    require(model, scaling[1].min() > 0, "scaling_ must have positive widths")
    require(model, np.abs(scaling[2:]).max() < LARGEST, "scaling_ has too large a gain or shift")
    array("projection_", width + 1, width + 1)

    shares = array("mixture_shares_", None)
    are_shares = shares.min() > 0 and abs(shares.sum() - 1) < 1e-9
    require(model, are_shares, "mixture_shares_ must be positive, and sum to 1")
    require(model, len(shares) <= MOST_COMPONENTS, "mixture_shares_ has too many components")
    array("mixture_means_", len(shares), width)
    precisions = array("mixture_precisions_", len(shares), width, width)
    require(model, np.array_equal(precisions, precisions.mT), "mixture_precisions_ is asymmetric")
    eigenvalues = np.linalg.eigvalsh(precisions)
    is_definite = eigenvalues.min() > max(eigenvalues.max(), 1) / LARGEST
    require(model, is_definite, "mixture_precisions_ must be positive definite")
    return width + 1
