"""What every fit on the cluster shares: its key, and how its failures and warnings are told."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace

from lupi_core.protocol.trial import FitRecord, Split
from lupi_core.protocol.variant import Variant
from lupi_flows.cluster.fingerprint import code_digest, digest
from lupi_flows.errors import LupiError
from lupi_flows.intake.rows_file import RowsFile


def fit_key(kind: str, rows: RowsFile, split: Split, variant: Variant) -> str | None:
    """Digest all that a fit depends on, and nothing else.

    A user's own estimator has no key, since lupi cannot tell when its code has changed.
    """
    if not variant.built_in:
        return None
    tunable = {name for method in variant.methods for name in method.default}
    fixed = {name: value for name, value in split.tuning.fixed.items() if name in tunable}
    tuning = replace(split.tuning, fixed=fixed, budget=split.tuning.budget if tunable else 1)
    relevant = replace(split, tuning=tuning, select=split.select if variant.uses_spectra else None)
    return digest(kind, code_digest("lupi_core"), rows.content, asdict(relevant), variant.identity)


@contextmanager
def naming_failure(variant: Variant, where: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = str(error) or type(error).__name__
        raise LupiError(f"{variant} failed on {where}: {cause}") from error


def warnings_of(fits: Iterable[tuple[Variant, FitRecord]]) -> list[str]:
    """Give each thing that a fit warned of once, with the variants that it concerns."""
    concerned: dict[str, Counter[str]] = defaultdict(Counter)
    for variant, record in fits:
        for message in record["warnings"]:
            concerned[message][variant.name] += 1
    return [
        f"{message} ({names.total()} fit{'s' * (names.total() > 1)} of {', '.join(names)})"
        for message, names in concerned.items()
    ]
