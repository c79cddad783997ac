"""What a model learns. A new kind of target is a subclass of `Target`, listed here."""

from lupi_catalogs.recipe.roles import TruthRoles
from lupi_flows.targets.classes import Classes
from lupi_flows.targets.quantity import Quantity
from lupi_flows.targets.target import Target
from lupi_flows.targets.votes import Votes

__all__ = ["KINDS", "Target", "kind_of"]

KINDS: tuple[type[Target], ...] = (Quantity, Votes, Classes)


def kind_of(recipe: TruthRoles | None) -> type[Target]:
    """Give the kind of target that a recipe names. Format 1 had only classes, and no recipe."""
    return next((kind for kind in KINDS if recipe and getattr(recipe, kind.roles[0])), Classes)
