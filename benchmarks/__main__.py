"""Run the named benchmarks, or all of them, each in a process of its own."""

import subprocess
import sys

NAMES = [
    *("gmlvq", "itml", "percentiles", "fusion", "svm", "neighbours", "soft", "learning"),
    *("photometry", "figures"),
    *("out_of_core", "study", "predict", "partitions", "catalog", "joins", "verdicts"),
    *("train", "wide", "large_training", "tuned_study", "referee", "labelling"),
]

if __name__ == "__main__":
    for name in sys.argv[1:] or NAMES:
        if name not in NAMES:
            sys.exit(f"there is no benchmark {name}; try {', '.join(NAMES)}")
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
        print(flush=True)
