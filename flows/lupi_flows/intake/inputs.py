"""From a table's columns to an estimator's inputs: the one way, in training and in prediction."""

from collections import Counter

import pyarrow as pa

from lupi_catalogs import CatalogError, Recipe, View, clean_numbers
from lupi_core.inputs import Inputs
from lupi_flows.errors import LupiError


class InputReader:
    """Adds a recipe's features to a view of a table, and reads them from the view's batches."""

    def __init__(self, recipe: Recipe, view: View) -> None:
        self._recipe, self._columns = recipe, dict[str, str]()
        for name in recipe.features:
            try:
                column = view.add(name)
            except CatalogError as error:
                hint = (
                    "" if "--define" in str(error) else f" To rename one, add --define {name}=NAME"
                )
                raise LupiError(f"the model needs {name}: {error}{hint}") from None
            if (other := self._columns.setdefault(column, name)) != name:
                raise LupiError(f"the model needs {other} and {name}, but there is only {column}")

    def read(self, batch: pa.RecordBatch) -> tuple[Inputs, Counter[tuple[str, str]]]:
        """Also count the bad values, by feature and cause."""
        # Ranges follow the recipe's own spelling of a name, whatever the table's.
        named = batch.select(list(self._columns)).rename_columns(self._recipe.features)
        values, bad = clean_numbers(named, self._recipe.features, self._recipe.cleaning)
        return Inputs(values), bad
