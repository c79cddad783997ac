"""Table VII and Figure 3, on any catalogue: the paper's own 20,000 galaxies are not published."""

from pathlib import Path

from distributed import Client

from lupi_core.protocol.variants import PAPER_EIGHT
from lupi_flows.cluster.progress import Progress
from lupi_flows.report.formatting import with_interval
from lupi_flows.report.words import SIMULATED
from lupi_flows.reproduce.comparison import Tables
from lupi_flows.study.settings import StudySettings
from lupi_flows.study.stage import run_study

TABLE_VII = [2.3, 1.9, 2.0, 2.0, 2.0, 2.5, 2.2, 2.3]  # percent, in the order of PAPER_EIGHT
SHARES = [0.333, 0.667, 1.0]  # 5,000, 10,000 and 15,000 of its 15,000 training spectra


def reproduce_galaxies(
    data: Path, out: Path, settings: StudySettings, client: Client, progress: Progress
) -> Tables:
    wanted = settings.model_copy(update={"variants": PAPER_EIGHT, "spectra_curve": SHARES})
    summary = run_study(data, out, wanted, client, progress)
    seventh = [
        {
            "variant": name,
            "error % (95% interval)": with_interval(summary.variants[name].by("error")),
            "paper": f"{printed:.1f}",
            "verdict": summary.verdicts.get(name, ""),
        }
        for name, printed in zip(PAPER_EIGHT, TABLE_VII, strict=True)
    ]
    third = [
        {"variant": name}
        | {
            f"{point.value:.0%}": f"{100 * point.score.mean:.2f}"
            for point in summary.curves
            if (point.variant, point.control) == (name, "")
        }
        for name in ("gmlvq", "it-tb", "mf-tb")
    ]
    mark = f"{SIMULATED}\n" * summary.simulated
    return {
        f"{mark}Table VII, on another sample: compare the gains, not the errors": seventh,
        f"{mark}Figure 3: error % by the share of spectra, untuned": third,
    }
