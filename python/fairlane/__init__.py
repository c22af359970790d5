"""Fairlane shares one SmartNIC among tenants who do not trust each other. `docs/python.md` is the guide."""

import sysconfig

from . import _native
from ._kernel import KernelRun, run_kernel
from ._native import Queue, ScenarioError
from ._report import Report
from ._scenario import Scenario, Scheduler
from ._sweep import SweepResults, sweep

__all__ = [
    "KernelRun",
    "Queue",
    "Report",
    "Scenario",
    "ScenarioError",
    "Scheduler",
    "SweepResults",
    "run_kernel",
    "sweep",
]
__version__ = _native.__version__

# The extra `compiler` is there, also when this environment has not been activated.
_native.look_for_compiler_in(sysconfig.get_path("scripts"))
