"""What a study fits: each variant, each control that its verdict rests on, and the curves."""

from collections.abc import Sequence
from typing import NamedTuple

from lupi_core.protocol.controls import Thinning
from lupi_core.protocol.variant import Variant
from lupi_core.protocol.variants import LEARNERS, PAPER_EIGHT
from lupi_flows.errors import LupiError
from lupi_flows.fitting.choices import named_variants, require_privileged, require_savable
from lupi_flows.study.settings import StudySettings
from lupi_flows.targets import Target, kind_of


class Plan(NamedTuple):
    variants: list[Variant]  # those asked for
    saved: Variant | None
    controls: list[Variant]  # baselines, placebos and references, besides `variants`
    on_curves: list[Variant]
    points: list[Thinning]


def plan_study(
    settings: StudySettings,
    has_spectra: bool = True,
    own: Sequence[Variant] = (),
    kind: type[Target] | None = None,
) -> Plan:
    """Check what was asked for, or take the default. `own` are the user's own variants."""
    kind = kind or kind_of(settings)
    known = LEARNERS[kind.learners]
    default = [n for n in PAPER_EIGHT if n in known and (has_spectra or not known[n].uses_spectra)]
    if settings.tune or not default:
        default += ["boosted-trees", "best"]
    names = settings.variants or ([] if own else default)
    by_name = {variant.name: variant for variant in own}
    if len(by_name) < len(own) or by_name.keys() & known.keys():
        raise LupiError("each variant of your own needs a name that no other has")
    if settings.model and settings.model not in by_name:
        names = [*names, settings.model]
    variants = [*named_variants(names, has_spectra, kind), *own]
    require_privileged(variants, has_spectra)

    controls, on_curves = list[Variant](), list(variants)
    if settings.controls:
        controls = [control for variant in variants for control in variant.controls()]
        controls += _references(variants, known)
        on_curves += [control for variant in variants for control in variant.controls()[:2]]
    points = [Thinning("spectra", share) for share in sorted(set(settings.spectra_curve))]
    points += [Thinning("labels", count) for count in sorted(set(settings.label_curve))]
    return Plan(
        variants,
        _saved(settings, variants),
        _distinct([*variants, *controls])[len(variants) :],
        _distinct(on_curves),
        points,
    )


def _saved(settings: StudySettings, variants: list[Variant]) -> Variant | None:
    """Choose the variant for model.lupi. Test rows have no say in it."""
    by_name = {variant.name.lower(): variant for variant in variants}
    if settings.model:
        return require_savable(by_name[settings.model.lower()])
    return by_name.get("best") or next((v for v in variants if v.savable), None)


def _references(variants: list[Variant], known: dict[str, Variant]) -> list[Variant]:
    """The floor, the strongest common rival, and whether there is anything to transfer."""
    trees, gmlvq = known["boosted-trees"], known.get("gmlvq")
    references = [known.get("majority") or known["median"], trees]
    if any(variant.uses_spectra for variant in variants):
        # GMLVQ takes no gaps, so it could not be fairly tested among variants that all do.
        if gmlvq and not all(variant.takes_gaps for variant in variants):
            references += [gmlvq, gmlvq.under("sees-spectra")]
        references.append(trees.under("sees-spectra"))
    return references


def _distinct(variants: list[Variant]) -> list[Variant]:
    found: dict[str, Variant] = {}
    for variant in variants:
        if found.setdefault(str(variant), variant).learner is not variant.learner:
            raise LupiError(f"two different variants are named {variant}; rename one")
    return list(found.values())
