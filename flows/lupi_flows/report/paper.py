"""The files for a paper: tables as CSV and LaTeX, a methods paragraph, and its BibTeX."""

import textwrap
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa

from lupi_catalogs import write_table
from lupi_flows.report.latex import as_latex, escaped
from lupi_flows.report.methods import Clause, works_cited
from lupi_flows.report.references import REFERENCES
from lupi_flows.report.tables.table import Table
from lupi_flows.report.words import SIMULATED


def write_tables(tables: Iterable[Table], folder: Path, simulated: bool) -> None:
    folder.mkdir(exist_ok=True)
    for table in tables:
        values = table.as_values()
        if simulated:
            values = values.append_column("simulated", pa.repeat(True, len(values)))
        write_table(folder / f"{table.name}.csv", values.schema, values.to_batches, {})
        latex = as_latex(table, "SIMULATED DATA." if simulated else "")
        (folder / f"{table.name}.tex").write_text(latex, encoding="utf-8")


def write_methods(clauses: list[Clause], folder: Path, simulated: bool) -> None:
    folder.mkdir(exist_ok=True)
    entries = [f"% {SIMULATED}\n"] if simulated else []
    entries += [REFERENCES[key].bibtex(key) for key in works_cited(clauses)]
    plain = " ".join(map(str, clauses))
    texts = {
        "methods.txt": textwrap.fill(plain, 100, break_long_words=False, break_on_hyphens=False),
        "methods.tex": "\n".join(["% Needs natbib, and references.bib.", *map(_in_latex, clauses)]),
        "references.bib": "\n".join(entries).rstrip(),
    }
    for name, text in texts.items():
        (folder / name).write_text(f"{text}\n", encoding="utf-8")


def _in_latex(clause: Clause) -> str:
    known = [key for key in clause.cites if key in REFERENCES]
    others = tuple(key for key in clause.cites if key not in REFERENCES)
    citation = f" \\citep{{{','.join(known)}}}" if known else ""
    return escaped(str(Clause(clause.text, others, end=""))) + citation + clause.end
