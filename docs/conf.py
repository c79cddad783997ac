"""Sphinx's settings. The site is the repository's own Markdown, so its source is the root."""

import shutil
import sys
import tomllib
from pathlib import Path

DOCS = Path(__file__).parent
sys.path.insert(0, str(DOCS))

from generate_reference import write_reference  # noqa: E402

project = "lupi"
release = tomllib.loads((DOCS.parent / "pyproject.toml").read_text())["project"]["version"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**"]
exclude_patterns = [".*", "docs/_build"]
myst_heading_anchors = 3
default_role = "code"
smartquotes = False  # they would turn the -- of a flag into a dash

autodoc_typehints = "none"
autodoc_member_order = "bysource"
numpydoc_show_class_members = False
numpydoc_class_members_toctree = False

html_theme = "furo"  # it uses the reader's own fonts, and fetches nothing
html_title = f"lupi {release}"
html_static_path = ["_static"]
html_css_files = ["lupi.css"]
html_show_copyright = False
html_copy_source = False

# The sidebar, by page and caption. It is added here so that the pages stay plain Markdown.
CONTENTS = {
    "README": {
        "Start": "tutorials/index",
        "Guide": "tables catalogues tap photometry recipes training prediction quantities "
        "labelling studies reports deployment",
        "Methods and results": "model methods svm results performance",
        "Reference": "api settings reference/index limits glossary architecture ../CHANGELOG",
    },
    "docs/tutorials/index": {
        "": "own-table redshifts faint-sample votes few-labels spectra archives new-method",
    },
}


def add_contents(app, page, source):
    folder = "docs/" if page == root_doc else ""
    for caption, names in CONTENTS.get(page, {}).items():
        options = [":hidden:", f":caption: {caption}"] if caption else [":hidden:"]
        entries = [folder + name for name in names.split()]
        source[0] += "\n".join(["", "```{toctree}", *options, "", *entries, "```", ""])


def add_index(app, error):
    if error is None:
        shutil.copyfile(app.outdir / "README.html", app.outdir / "index.html")


def setup(app):
    write_reference(DOCS / "reference")
    app.connect("source-read", add_contents)
    app.connect("build-finished", add_index)
