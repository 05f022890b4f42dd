"""Exact Fisher information and entropy of parametrized hidden Markov models.

Each public name is imported lazily, so that `closedform --help` does not import SymPy or FLINT.
"""

from closedform.atomic_write import NOTEBOOK_VIEWS
from closedform.version import __version__ as __version__
lazy from closedform.analysis.ifs import ifs
lazy from closedform.analysis.jump_chain import build_jump_chain
lazy from closedform.analysis.mixed_states import msp
lazy from closedform.analysis.spectrum import spectrum
lazy from closedform.analysis.transformations import minimize, reverse, same_process
lazy from closedform.diagrams.api import draw
lazy from closedform.engine.api import derive, evaluate
lazy from closedform.engine.expansions import expand_series
lazy from closedform.errors import ClosedFormError, ModelError, NoFormula, NoLimit, TooLarge
lazy from closedform.estimation.fitting import fit
lazy from closedform.estimation.identifiability import identifiability
lazy from closedform.estimation.moments import mle_moments
lazy from closedform.estimation.planning import least_length
lazy from closedform.estimation.sampling import probability, sample
lazy from closedform.limits import allow
lazy from closedform.model.catalog import list_models
lazy from closedform.model.files import load
lazy from closedform.model.model import Model
lazy from closedform.plotting.estimator_plots import plot_bias, plot_estimator
lazy from closedform.plotting.geometry_plots import plot_attractor, plot_attractor_grid
lazy from closedform.plotting.map_plots import plot_maps, plot_tree
lazy from closedform.plotting.quantity_plots import (
    plot_convergence,
    plot_eigenvalues,
    plot_quantity,
)
lazy from closedform.plotting.scaling_plots import plot_scaling
lazy from closedform.plotting.sweep_plots import plot_sweep
lazy from closedform.printing.expressions import format_expression
lazy from closedform.reports.api import report
lazy from closedform.results.formula import Formula
lazy from closedform.results.value import Value
lazy from closedform.sweeps.api import sweep
lazy from closedform.sweeps.storage import load_sweep
lazy from closedform.verification.api import verify
lazy from closedform.verification.claim_files import check, claim_tests
lazy from closedform.verification.verdict import Verdict

__all__ = [
    "ClosedFormError",
    "Formula",
    "Model",
    "ModelError",
    "NoFormula",
    "NoLimit",
    "TooLarge",
    "Value",
    "Verdict",
    "allow",
    "build_jump_chain",
    "check",
    "claim_tests",
    "derive",
    "draw",
    "evaluate",
    "expand_series",
    "fit",
    "format_expression",
    "identifiability",
    "ifs",
    "least_length",
    "list_models",
    "load",
    "load_sweep",
    "minimize",
    "mle_moments",
    "msp",
    "plot_attractor",
    "plot_attractor_grid",
    "plot_bias",
    "plot_convergence",
    "plot_eigenvalues",
    "plot_estimator",
    "plot_maps",
    "plot_quantity",
    "plot_scaling",
    "plot_sweep",
    "plot_tree",
    "probability",
    "report",
    "reverse",
    "same_process",
    "sample",
    "spectrum",
    "sweep",
    "verify",
]

NOTEBOOK_VIEWS["Model"] = lambda model: draw(model)._repr_mimebundle_()
