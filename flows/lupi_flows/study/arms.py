"""What a study fits: each variant, and each control that its verdict rests on."""

import difflib
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from lupi_flows.errors import LupiError
from lupi_flows.study.settings import StudySettings
from lupi_flows.study.variants import (
    LABEL_PAIRS,
    PAPER_EIGHT,
    VARIANTS,
    WHITENING,
    Control,
    Variant,
)


class Arm(NamedTuple):
    """A variant as it is, or under a control."""

    variant: str
    control: Control = ""

    def __str__(self) -> str:
        return f"{self.variant} ({self.control})" if self.control else self.variant

    @property
    def recipe(self) -> Variant:
        variant = VARIANTS[self.variant]
        stand_in = {"labels-only": LABEL_PAIRS, "whitened": WHITENING}.get(self.control)
        return replace(variant, teacher=stand_in) if stand_in else variant

    @property
    def spectra(self) -> Control:
        """What is done to the spectra before the fit."""
        return "" if self.control in ("labels-only", "whitened") else self.control

    @property
    def identity(self) -> tuple[object, ...]:
        """Equal for arms that are the same fit, as it-tb and mf-tb are once whitened."""
        recipe = self.recipe
        parts = [(part.name, part.default, part.grids) for part in recipe.parts]
        scaling = (recipe.cap, recipe.joint_scale)
        return parts, recipe.join.__name__, scaling, recipe.calibrated, self.spectra


def chosen_variants(settings: StudySettings, has_spectra: bool) -> list[str]:
    """Check the variants asked for, or give the default ones."""
    default = PAPER_EIGHT + ["boosted-trees", "best"] * settings.tune
    asked = [*(settings.variants or default), *filter(None, [settings.model])]
    names = list(dict.fromkeys(name.lower() for name in asked))
    for name in names:
        if name not in VARIANTS:
            near = difflib.get_close_matches(name, VARIANTS) or VARIANTS
            raise LupiError(f"there is no variant {name!r}; try {', '.join(near)}")
    if not has_spectra and (needy := [name for name in names if VARIANTS[name].uses_spectra]):
        raise LupiError(
            f"{', '.join(needy)} cannot run without privileged data; give --privileged, "
            "or choose variants that need none, such as --variants gmlvq,knn,local-gmlvq"
        )
    known = {key for v in VARIANTS.values() for part in v.parts for key in part.default}
    if unknown := sorted(settings.parameters.keys() - known):
        raise LupiError(f"there is no parameter {unknown[0]!r}; try {', '.join(sorted(known))}")
    return names


def saved_variant(settings: StudySettings, variants: Sequence[str]) -> str | None:
    """Name the variant for model.lupi. Test rows have no say in it."""
    if settings.model:
        if not VARIANTS[settings.model.lower()].savable:
            raise LupiError(
                f"{settings.model} cannot be saved without pickle; choose another model"
            )
        return settings.model.lower()
    savable = [name for name in variants if VARIANTS[name].savable]
    return "best" if "best" in savable else next(iter(savable), None)


def controls_of(name: str) -> list[Arm]:
    """The baseline, the placebo, and then the controls that explain where a gain came from."""
    variant = VARIANTS[name]
    if variant.baseline is None:
        return []
    arms = [Arm(variant.baseline), Arm(name, "shuffled"), Arm(name, "shuffled-in-class")]
    return arms + [Arm(name, control) for part in variant.parts for control in part.controls]


def references(variants: Sequence[str]) -> list[Arm]:
    """The floor, the strongest common rival, and whether there is anything to transfer."""
    arms = [Arm("majority"), Arm("boosted-trees")]
    if any(VARIANTS[name].uses_spectra for name in variants):
        arms += [Arm("gmlvq"), Arm("gmlvq", "sees-spectra"), Arm("boosted-trees", "sees-spectra")]
    return arms


def study_arms(variants: Sequence[str], controls: bool) -> list[Arm]:
    arms = [Arm(name) for name in variants]
    if controls:
        arms += [arm for name in variants for arm in controls_of(name)] + references(variants)
    return list(dict.fromkeys(arms))


def curve_arms(variants: Sequence[str], controls: bool) -> list[Arm]:
    arms = [Arm(name) for name in variants]
    if controls:
        arms += [arm for name in variants for arm in controls_of(name)[:2]]
    return list(dict.fromkeys(arms))
