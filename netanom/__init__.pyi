from .api.audit import audit as audit
from .api.detect import detect as detect
from .api.generate import generate as generate
from .api.inspect import inspect as inspect
from .api.loading import Traffic as Traffic
from .api.loading import load_network as load_network
from .api.loading import load_traffic as load_traffic
from .api.loading import synthetic_traffic as synthetic_traffic
from .api.report import findings as findings
from .api.report import load as load
from .api.report import write_report as write_report
from .api.run import run as run
from .core.errors import InputError as InputError
from .experiment.execution.runner import RunFailed as RunFailed
from .experiment.store.result import Result as Result
from .report.network.plots import plot_chaff as plot_chaff
from .report.network.plots import plot_roc as plot_roc
from .report.network.plots import plot_schemes as plot_schemes
from .report.network.plots import plot_scores as plot_scores
from .report.network.plots import plot_size as plot_size
from .report.network.plots import plot_volume as plot_volume
from .report.network.plots import plot_weeks as plot_weeks
from .report.network.weak_flows import plot_cost_matrix as plot_cost_matrix
from .report.network.weak_flows import plot_weak_flows as plot_weak_flows
from .testing.checks import check_attack as check_attack
from .testing.checks import check_detector as check_detector

__version__: str
