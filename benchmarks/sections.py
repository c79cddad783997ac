"""Running the sections of a benchmark on real data: those that its command names, or all."""

import logging
import sys
from collections.abc import Callable, Collection
from importlib.util import find_spec

from threadpoolctl import threadpool_limits

from benchmarks.surveys import DATA

Section = Callable[[], None]


def run_sections(*sections: Section, with_catboost: Collection[Section] = ()) -> None:
    known = {section.__name__: section for section in sections}
    names = sys.argv[1:] or list(known)
    if unknown := set(names) - set(known):
        sys.exit(f"there is no section {min(unknown)}; try {', '.join(known)}")
    if not DATA.is_dir():
        print(f"Skipped: no real data in {DATA}; set LUPI_TEST_DATA")
        return
    logging.disable(logging.WARNING)
    with threadpool_limits(1):
        for section in map(known.get, names):
            print(f"\n{section.__doc__}")
            if section in with_catboost and not find_spec("catboost"):
                print("Skipped: CatBoost is not installed; pip install -e '.[bench]'")
            else:
                section()
