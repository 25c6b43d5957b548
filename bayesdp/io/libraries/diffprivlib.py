"""diffprivlib's mechanisms and tools."""

import inspect
import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, overload

import numpy as np

from bayesdp.domain import Continuous, Domain
from bayesdp.errors import InputError, as_bounds, naming, number, positive, show, whole
from bayesdp.io.libraries.common import (
    check_query,
    check_rivals,
    clipped,
    comes_from,
    expect,
    label_at,
    noise,
    unreadable,
    with_candidates,
)
from bayesdp.io.libraries.diffprivlib_models import from_model
from bayesdp.mechanisms import (
    BoundedLaplace,
    DiscreteGaussian,
    DiscreteLaplace,
    ExponentialMechanism,
    FoldedDiscreteLaplace,
    FoldedLaplace,
    Gaussian,
    Laplace,
    Mechanism,
    PermuteAndFlip,
    RandomizedResponse,
)
from bayesdp.observation import Observation
from bayesdp.queries import Count, Histogram, Mean, Quantile, Query, Sum

# A continuous quantile is weighed against this many evenly spaced rivals.
QUANTILE_STEPS = 200


@overload
def from_diffprivlib(model: Any, /, label: str, features: Sequence[str] | None = None) -> Observation: ...
@overload
def from_diffprivlib(
    source: Any, /, query: Query, result: Any, domain: Domain | None = None, **keywords: Any
) -> Observation: ...
def from_diffprivlib(source: Any, /, *arguments: Any, **keywords: Any) -> Observation:
    """What diffprivlib released, as an observation.

    For a mechanism or a tool, give the `query` that was measured and the `result`. A tool, such as
    `diffprivlib.tools.mean`, also needs the keywords that it was called with, and `n`, the length of its
    array. Other keywords, such as `max_rows`, go to the Observation.

    For a fitted `LogisticRegression`, give the name of the `label`, and of its `features` in order.
    """
    if hasattr(source, "fit") or hasattr(source, "coef_"):
        return from_model(source, *arguments, **keywords)
    return _from_statistic(source, *arguments, **keywords)


def _from_statistic(
    source: Any, query: Query, result: Any, domain: Domain | None = None, **keywords: Any
) -> Observation:
    with naming("from_diffprivlib"):
        if not comes_from("diffprivlib", source) or isinstance(source, type):
            raise InputError(
                f"got {show(source)}; give the diffprivlib mechanism, or the tool, that was used."
            )
        check_query(query)
        if inspect.isfunction(source):
            return _from_tool(source, query, result, domain, keywords)
        mechanism = _law(source)
        if isinstance(mechanism, ExponentialMechanism | PermuteAndFlip):
            result = result if source.candidates else label_at(result, query, domain)
            check_rivals(len(source.utility), query, domain)
        if isinstance(query, Mean) and hasattr(source, "sensitivity") and source.sensitivity:
            keywords = {"sensitivity": source.sensitivity, **keywords}
        return Observation(query, mechanism, result=result, **keywords)


def _law(source: Any) -> Mechanism:
    name = type(source).__name__
    if name == "Binary":
        return RandomizedResponse(1 / (1 + math.exp(-source.epsilon)))
    if name in ("Gaussian", "GaussianAnalytic", "GaussianDiscrete"):
        return noise(DiscreteGaussian if name == "GaussianDiscrete" else Gaussian, source._scale)
    if name == "LaplaceBoundedDomain":
        return BoundedLaplace(source._find_scale(), source.lower, source.upper)
    if name in ("Exponential", "PermuteAndFlip"):
        if len(set(source.measure or ())) > 1:
            raise unreadable("its candidates have unequal measures")
        kind = ExponentialMechanism if name == "Exponential" else PermuteAndFlip
        return kind(source.sensitivity * (2 - source.monotonic) / source.epsilon, source.monotonic)
    family = name.removesuffix("Truncated").removesuffix("Folded")
    if family not in ("Laplace", "Geometric"):
        raise unreadable(f"bayesdp has no law for {name}")
    # `_scale` is unset for Laplace noise, and is a negative rate for geometric noise.
    scale = source.sensitivity / (source.epsilon - math.log1p(-source.delta))
    if name.endswith("Folded") and scale:
        folded = FoldedLaplace if family == "Laplace" else FoldedDiscreteLaplace
        return folded(scale, source.lower, source.upper)
    plain = noise(Laplace if family == "Laplace" else DiscreteLaplace, scale)
    return plain if name == family else plain.clamp(source.lower, source.upper)


def _from_tool(
    tool: Callable[..., Any], query: Query, result: Any, domain: Domain | None, keywords: dict[str, Any]
) -> Observation:
    name, parameters = tool.__name__, inspect.signature(tool).parameters
    given = {key: keywords.pop(key) for key in list(keywords) if key in parameters or key == "n"}
    for key in ("axis", "keepdims", "weights", "density"):
        if given.get(key) is not None and given[key] is not False:
            raise unreadable(f"{name} was called with {key}=", "Call it without, once for each column.")

    def needed(key: str) -> Any:
        if given.get(key) is None:
            what = "the length of its array" if key == "n" else "as it was called"
            raise InputError(f"the law of {name} depends on {key}. Give {key}=, {what}.")
        return given[key]

    epsilon = positive("epsilon", needed("epsilon"))
    if name in ("histogram", "histogram2d", "histogramdd"):
        query, result = _binned(expect(query, Histogram, name), result, domain)
        return Observation(query, DiscreteLaplace(1 / epsilon).clamp(0), result=result, **keywords)
    if name == "count_nonzero":
        counted = DiscreteLaplace(1 / epsilon).clamp(0, whole("n", needed("n")))
        return Observation(expect(query, Count, name), counted, result=result, **keywords)
    if name not in ("sum", "nansum", "mean", "nanmean", "quantile", "median", "percentile"):
        raise unreadable(f"no query describes {name}")
    low, high = as_bounds("bounds", needed("bounds"))
    keywords = {"neighbors": "replace", **keywords}
    if name in ("quantile", "median", "percentile"):
        query = expect(query, Quantile, name)
        asked = np.ravel(given.get("quant", np.divide(given.get("percent", 100 * query.q), 100)))
        q = 0.5 if name == "median" else number("q", asked[np.abs(asked - np.ravel(query.q)[0]).argmin()])
        candidates, result = _rivals(query, number("the result", result), low, high, domain)
        return Observation(
            with_candidates(query, q, candidates),
            # Quantiles that are asked for together share the budget.
            ExponentialMechanism(2 * len(asked) / epsilon),
            result=result,
            **keywords,
        )
    n = whole("n", needed("n"), 1)
    # A sum is a whole number exactly when it was given an integer dtype, which is when it adds whole noise.
    is_whole = np.dtype(given.get("dtype") or (float if "mean" in name else type(result))).kind in "iu"
    if is_whole and ("mean" in name or low % 1 or high % 1):
        raise unreadable(f"with an integer dtype, {name} drops fractions before it adds noise")
    if name.endswith("mean"):
        reach = (high - low) / n
        query = clipped(expect(query, Mean, name), (low, high))
        return Observation(
            query,
            Laplace(reach / epsilon).clamp(low, high),
            result=result,
            **{"sensitivity": reach, **keywords},
        )
    kind = DiscreteLaplace if is_whole else Laplace
    mechanism = noise(kind, (high - low) / epsilon).clamp(low * n, high * n)
    return Observation(clipped(expect(query, Sum, name), (low, high)), mechanism, result=result, **keywords)


def _binned(query: Histogram, result: Any, domain: Domain | None) -> tuple[Query, Any]:
    """Cut each key at numpy's edges: the last bin includes its right edge, and values outside are dropped."""
    if not isinstance(result, tuple):
        raise InputError(f"the result is {show(result)}; give the counts and edges together, as returned.")
    counts, *edges = result
    edges = edges[0] if edges and np.ndim(edges[0][0]) else edges
    if len(edges) != len(query.keys):
        raise InputError(f"the result has {len(edges)} axes, but {query} has {len(query.keys)}. Match them.")
    keys, conditions = [], [] if query.where is None else [query.where]
    for key, (*starts, last) in zip(query.keys, edges, strict=True):
        smooth = domain is not None and not key.steps and isinstance(domain[key.name], Continuous)
        stop = last if smooth else np.nextafter(last, np.inf)
        keys.append(key.cut([*starts, stop]))
        conditions += [key >= starts[0], key < stop]
    return Histogram(*keys, where=reduce(operator.and_, conditions)), counts


def _rivals(
    query: Quantile, chosen: float, low: float, high: float, domain: Domain | None
) -> tuple[list[float], float]:
    """The tool draws a real number. Between two whole numbers its density is flat, so one candidate stands
    for each gap; for other values, evenly spaced candidates approximate the normalising integral."""
    if domain is None:
        raise InputError("the law of a quantile depends on the values that a record can have. Give domain=.")
    if not low <= chosen <= high:
        raise InputError(f"the result is {chosen:g}, outside the bounds ({low:g}, {high:g}). Check both.")
    whole_values = isinstance(domain[query.keys[0].name], range) and not query.keys[0].steps
    if whole_values and low % 1 == high % 1 == 0 and high - low <= 10 * QUANTILE_STEPS:
        return np.arange(low + 0.5, high).tolist(), min(math.floor(chosen) + 0.5, high - 0.5)
    step = (high - low) / QUANTILE_STEPS
    offsets = np.arange(math.ceil((low - chosen) / step), math.floor((high - chosen) / step) + 1)
    return (chosen + step * offsets).tolist(), chosen
