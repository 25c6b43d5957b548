"""The engine for overlapping observations: Markov chains on whole counts, with exact likelihoods.

Engines for other priors use its checks, its `Conditioner` and its store of tables.
"""

from bayesdp.inference.counts.cells import MAX_MERGED_CELLS
from bayesdp.inference.counts.checks import misfit_warnings
from bayesdp.inference.counts.conditioner import Conditioner
from bayesdp.inference.counts.engine import fit
from bayesdp.inference.counts.feasibility import check
from bayesdp.inference.counts.model import Model
from bayesdp.inference.counts.store import MAX_BYTES, PackedCounts, Packing

__all__ = [
    "MAX_BYTES",
    "MAX_MERGED_CELLS",
    "Conditioner",
    "Model",
    "PackedCounts",
    "Packing",
    "check",
    "fit",
    "misfit_warnings",
]
