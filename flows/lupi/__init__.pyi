from .classes import CatalogError as CatalogError
from .classes import Labelled as Labelled
from .classes import Labeller as Labeller
from .classes import LupiError as LupiError
from .classes import Result as Result
from .classes import Summary as Summary
from .classes import Variant as Variant
from .files import load_model as load_model
from .files import read_table as read_table
from .labelling import class_shares as class_shares
from .labelling import densities as densities
from .labelling import predict as predict
from .labelling import suggest as suggest
from .learning import evaluate as evaluate
from .learning import study as study
from .learning import train as train

__version__: str
