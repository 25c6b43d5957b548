"""OpenDP's core measurements. Each remembers the constructor and the arguments that made it."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesdp.domain import Domain
from bayesdp.errors import InputError, naming, show
from bayesdp.io.libraries.common import (
    axes_of,
    check_query,
    check_rivals,
    clipped,
    comes_from,
    expect,
    filled,
    label_at,
    noise,
    unreadable,
    with_candidates,
)
from bayesdp.io.libraries.opendp_limits import check_headroom, check_sum, integer_limits, number_type
from bayesdp.mechanisms import (
    Additive,
    DiscreteGaussian,
    DiscreteLaplace,
    ExponentialMechanism,
    Gaussian,
    Laplace,
    PermuteAndFlip,
    RandomizedResponse,
    Selection,
)
from bayesdp.observation import Observation
from bayesdp.queries import Count, Histogram, Mean, Quantile, Query, Sum

Call = tuple[str, dict[str, Any]]

# These change how the guarantee is stated, and not the result.
_RESTATING = {"approximate", "fix_delta", "fixed_approxDP_to_approxDP", "pureDP_to_zCDP", "zCDP_to_approxDP"}
# These prepare the records, without randomness. The query describes the column that they end with.
_PREPARING = {
    *("cast", "cast_default", "cast_inherent", "clamp", "create_dataframe", "df_cast_default"),
    *("df_is_equal", "drop_null", "find", "find_bin", "identity", "impute_constant", "index", "is_equal"),
    *("is_null", "metric_bounded", "metric_unbounded", "ordered_random", "select_column"),
    *("split_dataframe", "split_lines", "split_records", "subset_by", "unordered"),
}
_NOISE = re.compile("(laplace|gaussian|noise)(_threshold)?|geometric")
_SUM = re.compile(r"sum|(sized_)?bounded_\w+_sum")


def from_opendp(
    measurement: Any,
    query: Query,
    result: Any,
    domain: Domain | None = None,
    *,
    n: int | None = None,
    **keywords: Any,
) -> Observation:
    """An OpenDP measurement, or a Context's query, and what it returned, as an observation of `query`.

    The noise, threshold, clip, categories and candidates are read from the measurement. `domain` is needed
    under a threshold and for a noisy max; `n`, the exact number of records, after a resize. An unsized sum
    of floats, or of integers of both signs, needs `n` too, or an upper bound on it. Other keywords, such as
    `max_rows`, go to the Observation, and affect only the privacy cost that is reported.
    """
    with naming("from_opendp"):
        check_query(query)
        *steps, (name, given) = calls(resolved(measurement))
        if name == "private_lazyframe":
            raise InputError("this is a polars query. Use from_opendp_polars(query, result, domain).")
        aggregate = steps.pop() if steps and steps[-1][0] not in _PREPARING else ("", {})
        for step, arguments in steps:
            if step == "resize" and n != arguments["size"]:
                raise unreadable(
                    f"it drops or invents records to make {arguments['size']:,}",
                    "If there were exactly that many, say so with n=.",
                )
            if step not in (*_PREPARING, "resize"):
                raise unreadable(f"it passes the records through make_{step}")
        if name == "private_quantile":
            # Its scale is in records, where a noisy max's is in the scores' own units.
            q, _ = quantile_units(given["alpha"], given["input_domain"].size)
            query = with_candidates(expect(query, Quantile, "it"), q, given["candidates"])
            return Observation(
                query, selection(given["output_measure"], given["scale"]), result=result, **keywords
            )
        if name in ("noisy_max", "noisy_top_k", "report_noisy_max_gumbel"):
            return _choice(given, aggregate, query, result, domain, keywords)
        if name in ("randomized_response", "randomized_response_bool"):
            if np.size(result) != len(given.get("categories", result)) and np.ndim(result):
                raise InputError(
                    f"the result is {show(result)}; give the number of reports of each category."
                )
            return Observation(query, RandomizedResponse(given["prob"]), result=result, **keywords)
        if not _NOISE.fullmatch(name):
            composed = "Pass each of the measurements that it composes." * ("composition" in name)
            raise unreadable(f"it is made by make_{name}", composed)
        dtype = number_type(given["input_domain"])
        query, result, implied = _aggregated(aggregate, query, result, domain, dtype, n)
        if aggregate[0] or not _is_narrow(dtype):
            check_headroom(dtype, given["scale"], result)
        if name.endswith("threshold"):
            result = filled(result, axes_of(query, domain, "a threshold leaves keys out of the result"))
        return Observation(query, _additive(name, given, dtype), result=result, **{**implied, **keywords})


def resolved(given: Any) -> Any:
    if comes_from("opendp", type(given)) and hasattr(given, "resolve"):
        given = given.resolve()  # spends no budget
    if not comes_from("opendp", type(given)) or not hasattr(given, "output_measure"):
        raise InputError(f"got {show(given)}; give an OpenDP measurement, or a query from a Context.")
    return given


def calls(made: Any) -> list[Call]:
    """The constructors of a chain, in the order in which the data pass through them."""
    if (record := getattr(made, "__opendp_dict__", None)) is None:
        raise unreadable("it does not record how it was made", "Use OpenDP 0.16.")
    name, given = record["__function__"].removeprefix("make_"), record["__kwargs__"]
    if name in _RESTATING:
        return calls(given["measurement"])
    if name in ("chain_mt", "chain_tt"):
        return calls(given["transformation0"]) + calls(given.get("measurement1") or given["transformation1"])
    if name == "chain_pm":
        raise unreadable(
            "a function post-processes it",
            "Pass the measurement without that function, and its own result; or state the steps in an "
            "Observation, with .clamp, .round or .times.",
        )
    return [(name, given)]


def is_concentrated(measure: object) -> bool:
    return "ZeroConcentrated" in str(measure)


def _is_narrow(dtype: str) -> bool:
    return dtype[1:] in ("8", "16")


def additive(gaussian: bool, dtype: str, scale: float) -> Additive:
    """Noise on numbers of a type such as "u32". Whole numbers stop at their type's limits."""
    if dtype[0] == "f":
        return noise(Gaussian if gaussian else Laplace, scale)
    mechanism = noise(DiscreteGaussian if gaussian else DiscreteLaplace, scale)
    if _is_narrow(dtype):
        limits = integer_limits(dtype)
        return mechanism.clamp(limits.min, limits.max)
    return mechanism.clamp(0) if dtype[0] == "u" and scale else mechanism


def _additive(name: str, given: dict[str, Any], dtype: str) -> Additive:
    scale, k = given["scale"], given.get("k")
    if dtype[0] == "f" and k is not None and 2.0**k > scale / 100:
        raise unreadable(f"k={k} rounds the true answer to a grid that is coarse beside the noise")
    mechanism = additive("gaussian" in name or is_concentrated(given.get("output_measure")), dtype, scale)
    if given.get("bounds") is not None:
        mechanism = mechanism.clamp(*given["bounds"])
    if given.get("threshold", 0) < 0:
        raise unreadable("its threshold is negative, and keeps the values below it")
    return mechanism.keep_at_least(given["threshold"]) if "threshold" in given else mechanism


def _aggregated(
    aggregate: Call, query: Query, result: Any, domain: Domain | None, dtype: str, n: int | None
) -> tuple[Query, Any, dict[str, Any]]:
    """The query and result as the last transformation defines them, and keywords that follow from it."""
    name, given = aggregate
    maker = f"make_{name}"
    if name in ("count", "count_by"):
        expect(query, Count if name == "count" else Histogram, maker)
    elif name == "count_by_categories":
        categories, counts = given["categories"], np.ravel(result)
        if (
            len(counts) != len(categories) + given["null_category"]
            or len(expect(query, Histogram, maker).keys) != 1
        ):
            raise InputError(
                f"the result is {show(result)}; give the whole list, and a Histogram with one key."
            )
        # The last count is of the records in no category, and has no entry.
        result = pd.Series(counts[: len(categories)], pd.Index(categories))
        if domain is not None:
            result = filled(result, axes_of(query, domain, ""))
            return query, result, {"measured": result.notna()}
    elif name == "mean" or _SUM.fullmatch(name):
        bounds = given.get("bounds") or given["input_domain"].element_domain.bounds
        query = clipped(expect(query, Mean, maker) if name == "mean" else expect(query, Sum, maker), bounds)
        check_sum(given, bounds, dtype, n)
        if name == "mean":
            reach = (bounds[1] - bounds[0]) / given["input_domain"].size
            return query, result, {"neighbors": "replace", "sensitivity": reach}
    elif name:
        raise unreadable(f"it measures {maker}, which no query describes")
    return query, result, {}


def selection(measure: object, scale: float) -> Selection:
    if not scale:
        raise unreadable("its scale is 0, and ties are broken by position")
    return (ExponentialMechanism if is_concentrated(measure) else PermuteAndFlip)(scale)


def quantile_units(alpha: float, size: int | None) -> tuple[float, float]:
    """The q that OpenDP's whole-number scores really use, and what they multiply it by."""
    import opendp.prelude as dp

    space = dp.vector_domain(dp.atom_domain(T=int), size=size), dp.symmetric_distance()
    scores = dp.t.make_quantile_score_candidates(*space, [0], alpha)
    (above,), (below,) = scores([1]), scores([-1])
    return above / (above + below), above + below


def _choice(
    given: dict[str, Any],
    aggregate: Call,
    query: Query,
    result: Any,
    domain: Domain | None,
    keywords: dict[str, Any],
) -> Observation:
    if given.get("k", 1) != 1:
        raise unreadable(f"it chooses {given['k']} candidates at once")
    place = np.ravel(result)[0] if "k" in given else result
    lowest = given.get("negate") or given.get("optimize") == "min"
    # make_report_noisy_max_gumbel has no measure of its own, and is permute-and-flip despite its name.
    mechanism = selection(given.get("output_measure"), given["scale"])
    name, scoring = aggregate
    if name == "quantile_score_candidates" and lowest:
        q, units = quantile_units(scoring["alpha"], scoring["input_domain"].size)
        query = with_candidates(expect(query, Quantile, "it"), q, scoring["candidates"])
        mechanism = replace(mechanism, scale=mechanism.noise / units)
        return Observation(query, mechanism, result=scoring["candidates"][place], **keywords)
    if name:
        raise unreadable(f"its scores come from make_{name}")
    check_rivals(given["input_domain"].size, query, domain)
    mechanism = replace(mechanism, monotonic="monotonic" in str(given["input_metric"]))
    return Observation(
        -query if lowest else query, mechanism, result=label_at(place, query, domain), **keywords
    )
