"""The works that a report cites. A detail that could not be confirmed is left out."""

from collections.abc import Iterable
from typing import NamedTuple

_MNRAS = "Monthly Notices of the Royal Astronomical Society"
_JMLR = "Journal of Machine Learning Research"


class Reference(NamedTuple):
    authors: str  # as BibTeX lists them
    year: int
    title: str
    venue: str
    volume: str = ""  # none for a conference
    pages: str = ""

    @property
    def short(self) -> str:
        names = [author.split(",")[0] for author in self.authors.split(" and ")]
        many = len(names) > 2 or names[-1] == "others"
        return f"{f'{names[0]} et al.' if many else ' & '.join(names)} {self.year}"

    @property
    def full(self) -> str:
        where = ", ".join(filter(None, [self.venue, self.volume, self.pages]))
        return f"{self.short}. {self.title}. {where}."

    def bibtex(self, key: str) -> str:
        fields = {
            "author": self.authors,
            "title": f"{{{self.title}}}",  # the second braces keep its capitals
            "journal" if self.volume else "booktitle": self.venue,
            "year": self.year,
            "volume": self.volume,
            "pages": self.pages.replace("-", "--"),
        }
        lines = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items() if value)
        return f"@{'article' if self.volume else 'inproceedings'}{{{key},\n{lines}}}\n"


# fmt: off
REFERENCES = {
    "abazajian2009": Reference(
        "Abazajian, K. N. and others", 2009,
        "The Seventh Data Release of the Sloan Digital Sky Survey",
        "The Astrophysical Journal Supplement Series", "182", "543",
    ),
    "alexandari2020": Reference(
        "Alexandari, A. and Kundaje, A. and Shrikumar, A.", 2020,
        "Maximum Likelihood with Bias-Corrected Calibration is Hard-To-Beat at Label Shift "
        "Adaptation",
        "International Conference on Machine Learning", pages="222-232",
    ),
    "brinchmann2004": Reference(
        "Brinchmann, J. and Charlot, S. and White, S. D. M. and others", 2004,
        "The physical properties of star-forming galaxies in the low-redshift Universe",
        _MNRAS, "351", "1151-1179",
    ),
    "chen2022": Reference(
        "Chen, L. and Zaharia, M. and Zou, J.", 2022,
        "Estimating and Explaining Model Performance When Both Covariates and Labels Shift",
        "Advances in Neural Information Processing Systems", "35",
    ),
    "clopper1934": Reference(
        "Clopper, C. J. and Pearson, E. S.", 1934,
        "The use of confidence or fiducial limits illustrated in the case of the binomial",
        "Biometrika", "26", "404-413",
    ),
    "davis2007": Reference(
        "Davis, J. V. and Kulis, B. and Jain, P. and Sra, S. and Dhillon, I. S.", 2007,
        "Information-theoretic metric learning",
        "Proceedings of the 24th International Conference on Machine Learning", pages="209-216",
    ),
    "fouad2013": Reference(
        "Fouad, S. and Tino, P. and Raychaudhury, S. and Schneider, P.", 2013,
        "Incorporating Privileged Information Through Metric Learning",
        "IEEE Transactions on Neural Networks and Learning Systems", "24", "1086-1098",
    ),
    "lintott2008": Reference(
        "Lintott, C. J. and others", 2008,
        "Galaxy Zoo: morphologies derived from visual inspection of galaxies from the Sloan "
        "Digital Sky Survey",
        _MNRAS, "389", "1179-1189",
    ),
    "lintott2011": Reference(
        "Lintott, C. and Schawinski, K. and Bamford, S. and others", 2011,
        "Galaxy Zoo 1: data release of morphological classifications for nearly 900 000 galaxies",
        _MNRAS, "410", "166-178",
    ),
    "jacobs1991": Reference(
        "Jacobs, R. A. and Jordan, M. I. and Nowlan, S. J. and Hinton, G. E.", 1991,
        "Adaptive Mixtures of Local Experts",
        "Neural Computation", "3", "79-87",
    ),
    "lopezpaz2016": Reference(
        r'Lopez-Paz, D. and Bottou, L. and Sch{\"o}lkopf, B. and Vapnik, V.', 2016,
        "Unifying distillation and privileged information",
        "International Conference on Learning Representations",
    ),
    "nadeau2003": Reference(
        "Nadeau, C. and Bengio, Y.", 2003,
        "Inference for the Generalization Error",
        "Machine Learning", "52", "239-281",
    ),
    "pedregosa2011": Reference(
        "Pedregosa, F. and Varoquaux, G. and Gramfort, A. and others", 2011,
        "Scikit-learn: Machine Learning in Python",
        _JMLR, "12", "2825-2830",
    ),
    "robins1994": Reference(
        "Robins, J. M. and Rotnitzky, A. and Zhao, L. P.", 1994,
        "Estimation of Regression Coefficients When Some Regressors Are Not Always Observed",
        "Journal of the American Statistical Association", "89", "846-866",
    ),
    "schneider2009": Reference(
        "Schneider, P. and Biehl, M. and Hammer, B.", 2009,
        "Adaptive relevance matrices in learning vector quantization",
        "Neural Computation", "21", "3532-3561",
    ),
    "tremonti2004": Reference(
        "Tremonti, C. A. and others", 2004,
        "The Origin of the Mass-Metallicity Relation: Insights from 53,000 Star-forming Galaxies "
        "in the Sloan Digital Sky Survey",
        "The Astrophysical Journal", "613", "898-913",
    ),
    "vapnik2009": Reference(
        "Vapnik, V. and Vashist, A.", 2009,
        "A new learning paradigm: Learning using privileged information",
        "Neural Networks", "22", "544-557",
    ),
    "vapnik2015": Reference(
        "Vapnik, V. and Izmailov, R.", 2015,
        "Learning Using Privileged Information: Similarity Control and Knowledge Transfer",
        _JMLR, "16", "2023-2049",
    ),
}
# fmt: on

# The name and the references of each of `Summary.sources`.
SURVEYS = {
    "galaxy-zoo": ("Galaxy Zoo", ["lintott2008", "lintott2011"]),
    "sdss-dr7": ("SDSS DR7", ["abazajian2009"]),
    "mpa-jhu": ("the MPA-JHU catalogue", ["brinchmann2004", "tremonti2004"]),
}


def cited(keys: Iterable[str]) -> str:
    """Name works by author and year. One that lupi does not know is named as it was given."""
    return "; ".join(REFERENCES[key].short if key in REFERENCES else key for key in keys)
