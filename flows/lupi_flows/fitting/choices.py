"""From settings to the protocol's own terms: variants by value, and how to tune them."""

import difflib
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from lupi_core.protocol.thresholds import PERCENTILE_NAMES
from lupi_core.protocol.trainer import Tuning
from lupi_core.protocol.trial import Split
from lupi_core.protocol.variant import Variant
from lupi_core.protocol.variants import LEARNERS, VARIANTS
from lupi_flows.errors import LupiError
from lupi_flows.fitting.settings import TrainSettings
from lupi_flows.intake.account import Account
from lupi_flows.targets import Target

_FEWEST_SPECTRA = 4
Settings = TypeVar("Settings", bound=TrainSettings)


def with_goal_for(kind: type[Target], settings: Settings) -> Settings:
    """The default goal, "error", stands for a target's first."""
    goal = kind.goals[0] if settings.goal == "error" else settings.goal
    if goal not in kind.goals:
        raise LupiError(f"with --{kind.roles[0]}, the goal is one of {', '.join(kind.goals)}")
    return settings.model_copy(update={"goal": goal})


def named_variants(names: Sequence[str], has_spectra: bool, kind: type[Target]) -> list[Variant]:
    known = LEARNERS[kind.learners]
    if not has_spectra:
        # The default model is then its own baseline, and there is nothing to judge.
        known = known | {"best": replace(known["soft-gmlvq"], name="best")}
    variants = []
    for name in dict.fromkeys(map(str.lower, names)):
        if name not in known and any(name in others for others in LEARNERS.values()):
            raise LupiError(
                f"{name} cannot learn from --{kind.roles[0]}; the {kind.learners} are "
                f"{', '.join(known)}"
            )
        if name not in known:
            near = difflib.get_close_matches(name, known) or known
            raise LupiError(f"there is no variant {name!r}; try {', '.join(near)}")
        variants.append(known[name])
    return variants


def require_privileged(variants: Sequence[Variant], has_spectra: bool) -> None:
    if not has_spectra and (needy := [v.name for v in variants if v.uses_spectra]):
        raise LupiError(
            f"{', '.join(needy)} cannot run without privileged data; give --privileged, "
            "or choose variants that need none, such as best, gmlvq or knn"
        )


def require_savable(variant: Variant) -> Variant:
    if not variant.savable:
        raise LupiError(f"{variant.name} cannot be saved without pickle; choose another model")
    return variant


def require_whole_spectra(variants: Sequence[Variant], account: Account) -> None:
    """A method that takes no gaps can use a row's privileged columns only if it has them all."""
    columns, count = account.columns, account.counts["labelled_with_spectra"]
    needed = any(variant.uses_spectra and not variant.takes_gaps for variant in variants)
    if needed and not columns.select and count < _FEWEST_SPECTRA:
        raise LupiError(
            f"only {count} labelled rows have all the privileged columns "
            f"({', '.join(columns.privileged)}); leave out the emptiest"
        )


def base_split(settings: TrainSettings, select: int | None) -> Split:
    """What every fit of a run shares."""
    known = {key for v in VARIANTS.values() for method in v.methods for key in method.default}
    if unknown := sorted(settings.parameters.keys() - known):
        raise LupiError(f"there is no parameter {unknown[0]!r}; try {', '.join(sorted(known))}")
    percentiles = [settings.parameters.get(name, 0) for name in PERCENTILE_NAMES]
    if not all(isinstance(value, int | float) and 0 <= value <= 100 for value in percentiles):
        raise LupiError(f"{', '.join(PERCENTILE_NAMES)} are percentiles, from 0 to 100")
    tuning = Tuning(
        budget=settings.budget if settings.tune else 1,
        folds=settings.folds,
        goal=settings.goal,
        fixed=dict(settings.parameters),
        exact_up_to=settings.percentiles.exact_up_to,
        sample_pairs=settings.percentiles.sample_pairs,
    )
    use_unlabelled = settings.use_unlabelled
    return Split(0, settings.seed, select=select, use_unlabelled=use_unlabelled, tuning=tuning)
