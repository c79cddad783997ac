"""What several commands take besides settings: their inputs and outputs."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

TableArgument = Annotated[
    str, Argument(metavar="TABLE", help="A table, a folder of Parquet files or a catalogue.")
]
Model = Annotated[Path, Argument(metavar="MODEL", help="A model.lupi, or the folder of one.")]
Out = Annotated[Path, Option(metavar="DIR", help="Folder for the results. Rerun to resume.")]
