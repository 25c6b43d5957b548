"""The curator's methods for ordered columns."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from bayesdp.curator.costs import Cost
from bayesdp.curator.protected import Protected
from bayesdp.curator.thresholds import tasks
from bayesdp.curator.thresholds.allowance import Allowance, Method
from bayesdp.curator.thresholds.cdf import NoisyCdf
from bayesdp.curator.thresholds.classifier import ThresholdClassifier
from bayesdp.curator.thresholds.orders import Order, order_of
from bayesdp.errors import InputError, TooLargeError, naming, show
from bayesdp.observation import Observation
from bayesdp.queries import Cdf, Column, Condition, Quantile
from bayesdp.queries.columns import as_column, col
from bayesdp.queries.conditions import as_condition

MAX_QUANTILES = 10_000


class ThresholdTasks:
    """Quantiles, CDFs and threshold classifiers. See docs/thresholds.md.

    Each takes a budget of `epsilon` or `rho`. `method="recprefix"`, for keys of thousands of bits, takes
    `epsilon` and `delta`.
    """

    _protected: Protected

    def quantile(
        self,
        column: str | Column,
        q: float,
        epsilon: float | None = None,
        *,
        where: Condition | None = None,
        candidates: Iterable[Any] | None = None,
        delta: float | None = None,
        rho: float | None = None,
        method: Method = "exponential",
    ) -> Observation:
        """A value with about the share `q` of the records below it, as the observation's `result`.

        `fit` can use it if it was chosen among at most 2,048 values, bins or `candidates`.
        """
        with naming("quantile"):
            protected, order, allowance = self._prepare(
                column, where, Cost.stated(epsilon, delta, rho), method
            )
            asked = Quantile(order.column, q, protected.where, candidates=candidates)
            if asked.q.ndim:
                raise InputError(f"q is {show(q)}; give one number, or use curator.quantiles for several.")
            return tasks.quantile(protected, order, asked, allowance)

    def median(self, column: str | Column, epsilon: float | None = None, **options: Any) -> Observation:
        """The `quantile` at one half, with the same options."""
        return self.quantile(column, 0.5, epsilon, **options)

    def interior_point(
        self, column: str | Column, epsilon: float | None = None, **options: Any
    ) -> Observation:
        """A value from the least record to the greatest. The surest is the `median`, so this is that."""
        return self.median(column, epsilon, **options)

    def quantiles(
        self,
        column: str | Column,
        q: Sequence[float],
        epsilon: float | None = None,
        *,
        where: Condition | None = None,
        candidates: Iterable[Any] | None = None,
        delta: float | None = None,
        rho: float | None = None,
        method: Method = "exponential",
    ) -> pd.Series:
        """A value for each share in `q`, for one budget. A higher share never gets a lower value."""
        with naming("quantiles"):
            protected, order, allowance = self._prepare(
                column, where, Cost.stated(epsilon, delta, rho), method
            )
            asked = Quantile(order.column, q, protected.where, candidates=candidates)
            if asked.q.size > MAX_QUANTILES:
                raise TooLargeError(
                    f"q has {asked.q.size:,} shares; the limit is {MAX_QUANTILES:,}. Use curator.cdf."
                )
            values = tasks.quantiles(protected, order, asked, allowance)
        found = order.index(values)
        return pd.Series(found, pd.Index(asked.q.reshape(-1), name="q"), found.dtype, found.name)

    def cdf(
        self,
        column: str | Column,
        epsilon: float | None = None,
        *,
        where: Condition | None = None,
        delta: float | None = None,
        rho: float | None = None,
        method: Method = "exponential",
    ) -> NoisyCdf:
        """The share of records at or below every value.

        `fit` can use it if the column has labels, bins such as `col(name).cut(edges)`, or a short range.
        """
        with naming("cdf"):
            protected, order, allowance = self._prepare(
                column, where, Cost.stated(epsilon, delta, rho), method
            )
            return tasks.whole_cdf(protected, order, allowance, str(Cdf(order.column, protected.where)))

    def threshold_classifier(
        self,
        column: str | Column,
        label: str | Condition,
        epsilon: float | None = None,
        *,
        where: Condition | None = None,
        delta: float | None = None,
        rho: float | None = None,
        method: Method = "exponential",
    ) -> ThresholdClassifier:
        """About the best threshold on `column` for predicting `label`: a yes/no attribute, or a condition."""
        with naming("threshold_classifier"):
            protected, order, allowance = self._prepare(
                column, where, Cost.stated(epsilon, delta, rho), method
            )
            condition = col(label) if isinstance(label, str) else as_condition(label)
            rows = "" if protected.where is None else f", where={protected.where}"
            what = f"ThresholdClassifier({order.column}, {condition}{rows})"
            return tasks.threshold_classifier(protected, order, condition, allowance, what)

    def _measure_in_order(self, query: Quantile | Cdf, epsilon: float | None, **budget: Any) -> Observation:
        column, where = query.keys[0], query.where
        if isinstance(query, Quantile):
            return self.quantile(
                column, query.q.tolist(), epsilon, where=where, candidates=query.candidates, **budget
            )
        with naming(f"Measuring {query}"):
            protected, order, allowance = self._prepare(
                column, where, Cost.stated(epsilon, **budget), "exponential"
            )
            return tasks.cdf_observation(protected, order, allowance, normalize=query.normalize)

    def _prepare(
        self, column: str | Column, where: Condition | None, cost: Cost, method: Method
    ) -> tuple[Protected, Order, Allowance]:
        protected, terms = self._protected.filtered(where), self._protected.terms
        allowance = Allowance.stated(cost, terms.max_rows, terms.neighbors, method)
        return protected, order_of(as_column(column), protected.domain, protected.where), allowance
