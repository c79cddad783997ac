from .checks import require_visible as require_visible
from .connecting import connect as connect
from .local import prepare_workers as prepare_workers
from .running import run_all as run_all
from .settings import ClusterSettings as ClusterSettings
from .settings import JobQueue as JobQueue
from .settings import Tls as Tls
