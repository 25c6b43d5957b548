"""One released result, with everything that is needed for its likelihood."""

import math
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesdp import resolving
from bayesdp.arrays import Axes, PerCell, align, freeze, named_levels, shape_of
from bayesdp.axis import Summed, Use
from bayesdp.domain import Domain
from bayesdp.errors import InputError, naming, number, positive, show, whole
from bayesdp.grid import names_used
from bayesdp.measurement import Measurement
from bayesdp.mechanisms import Additive, Bounds, Mechanism, Neighbors, Selection
from bayesdp.mechanisms.privacy import checked_neighbors
from bayesdp.queries import Column, Condition, Histogram, Quantile, Query, Sum
from bayesdp.queries.columns import listed
from bayesdp.resolving import MAX_COUNT

__all__ = ["MAX_COUNT", "Measurement", "Observation"]


@dataclass(frozen=True, eq=False, repr=False)
class Observation:
    """A `query`, the `mechanism` that answered it, the budget spent, and the `result`.

    The budget (`epsilon`, `delta`, `rho`) may be left out if the mechanism states its noise. A labelled
    result aligns by label. Under a threshold, NaN means suppressed. Under a mechanism that chooses, the
    result is the label or value chosen. `measured` is a condition or a mask that leaves out entries that
    were never measured. `max_rows` is the most records that one person has. `sensitivity` overrides the
    query's own: L1 for Laplace noise, L2 for Gaussian, and one score's for a choice.
    """

    query: Query
    mechanism: Mechanism
    epsilon: float | None = None
    result: PerCell = None
    _: KW_ONLY
    delta: float | None = None
    rho: float | None = None
    neighbors: Neighbors = "add/remove"
    max_rows: int = 1
    sensitivity: float | None = None
    measured: Condition | PerCell = None

    def __post_init__(self) -> None:
        if not isinstance(self.query, Query):
            raise InputError(
                f"An observation's query is {show(self.query)}; give one such as Count(condition)."
            )
        with naming(f"Observation of {self.query}"):
            vars(self).update(self._checked())

    def _checked(self) -> dict[str, Any]:
        if not isinstance(self.mechanism, Mechanism):
            raise InputError(f"the mechanism is {show(self.mechanism)}; give one such as Laplace(scale=2).")
        if self.result is None:
            raise InputError(
                "it has no result. Give result=, by name if you leave out epsilon; NaN if suppressed."
            )
        checked_neighbors(self.neighbors)
        stated = {name: getattr(self, name) for name in ("epsilon", "rho", "sensitivity")}
        fields: dict[str, Any] = {name: positive(name, v) for name, v in stated.items() if v is not None}
        for name, size in fields.items():
            if not 1e-100 <= size <= 1e100:  # each gets squared
                raise InputError(f"{name} is {size:g}; give a number from 1e-100 to 1e100.")
        if self.delta is not None and not (0 <= number("delta", self.delta) < 1 and self.epsilon):
            raise InputError(
                f"delta is {show(self.delta)}; give a number from 0 to below 1, and epsilon= too."
            )
        fields["delta"] = self.delta if self.delta is None else float(self.delta)
        fields["max_rows"] = whole("max_rows", self.max_rows, 1)
        chooses = isinstance(self.mechanism, Selection)
        fields["result"] = self._label_chosen() if chooses else freeze("result", self._indexed(self.result))
        if self.measured is not None and not isinstance(self.measured, Condition):
            fields["measured"] = freeze("measured", self.measured)
            if not np.isin(fields["measured"], (0, 1)).all():
                raise InputError(
                    "measured holds values other than True and False; give a mask or a condition."
                )
        return fields

    def _label_chosen(self) -> Hashable:
        if isinstance(self.query, Quantile) and self.query.q.ndim:
            raise InputError("one choice gives one quantile. Make an observation of each, with q a number.")
        given, names = self.result, self._key_names or []
        if isinstance(given, Mapping) and set(given) == set(names):
            given = [given[name] for name in names]
        several = isinstance(given, list | tuple) or np.ndim(given)
        if isinstance(given, Mapping | pd.Series) or (
            several and 1 == len(names) < len(given) and not isinstance(given, tuple)
        ):
            raise InputError(f"the result is {show(given)}; give only the label or value that was chosen.")
        labels = listed("result", given if several else [given])
        return labels[0] if len(labels) == 1 else labels

    @property
    def _key_names(self) -> list[str] | None:
        keys: tuple[Column, ...] | None = getattr(self.query, "keys", None)
        return None if keys is None else [key.title or key.name for key in keys]

    def _indexed(self, given: Any) -> Any:
        """A frame with a column for each key, and one more for the values, as a Series."""
        names = self._key_names
        if names and isinstance(given, pd.DataFrame) and len(given.columns) == len(names) + 1:
            return given.set_index(names).iloc[:, 0] if set(names) < set(given.columns) else given
        return given

    @classmethod
    def constraint(cls, query: Query, low: PerCell = None, high: PerCell = None) -> "Observation":
        """Public knowledge that the query's answer is from `low` to `high`, both included."""
        with naming(f"Constraint on {query}"):
            ends = {
                name: freeze(name, end) for name, end in (("low", low), ("high", high)) if end is not None
            }
            if not ends or any(np.isnan(end).any() for end in ends.values()):
                raise InputError("give low=, high= or both, as numbers.")
        return cls(query, Bounds(**ends), result=0)

    def uses(self) -> Iterator[Use]:
        for use in self.query.uses():
            yield replace(use, noise=self._noise_on_sum(use)) if isinstance(use, Summed) else use
        if isinstance(self.measured, Condition):
            yield from self.measured.uses()

    def _noise_on_sum(self, use: Summed) -> float:
        """About how closely the result fixes a sum, so that the bins can be finer than that."""
        mechanism = self.mechanism
        if (
            not isinstance(mechanism, Additive)
            or isinstance(mechanism, Bounds)
            or not isinstance(self.query, Sum)
        ):
            return math.inf
        if mechanism.states_noise:
            return float(mechanism.noise.min()) * mechanism.sd_per_size
        reach = self.sensitivity or self.max_rows * (use.high - use.low)
        return reach / (self.epsilon or math.sqrt(2 * (self.rho or 1)))

    def names(self, domain: Domain) -> tuple[str, ...]:
        """The attributes that it depends on, in the domain's order."""
        return names_used(domain, self)

    def log_likelihood(self, true_answer: PerCell, *, n: int | None = None) -> Any:
        """The exact log probability, or density, of the result if the query's true answer is this.

        Leading axes of `true_answer` give one value each. Randomised response on a `Count` needs `n`.
        For a choice, give each candidate's score, by label.
        """
        with naming(f"Observation of {self.query}"):
            if isinstance(self.measured, Condition):
                raise InputError(
                    "measured= is a condition, which needs a domain. Use release.log_likelihood."
                )
            true = freeze("true_answer", self._indexed(true_answer))
            if isinstance(self.mechanism, Selection):
                return self._log_chance(true)
            axes = self._own_axes(true)
            size = math.prod(shape := shape_of(axes))
            # One cell for each entry, and one for records that a condition leaves out.
            matrix = (
                sparse.eye_array(size, size + (self.query.where is not None), format="csc")
                if isinstance(self.query, Histogram)
                else None
            )
            measurement = resolving.measure(self, axes, resolving.mask(self, axes), matrix)
            resolving.check_result(measurement)
            if isinstance(true, pd.Series) or true.shape[true.ndim - len(shape) :] != shape:
                true = align("true_answer", true, axes)
            if not np.isfinite(true).all():
                raise InputError("true_answer holds NaN or infinity; give finite numbers.")
            true = true.reshape(*true.shape[: true.ndim - len(shape)], size)[..., measurement.entries]
            return measurement.mechanism.log_likelihood(measurement.result, true, n)[()]

    def _log_chance(self, scores: PerCell) -> Any:
        candidates, names = getattr(self.query, "candidates", None), self._key_names or ["row"]
        if candidates is not None:
            axes: Axes = (pd.Index(candidates, name=names[0]),)
        elif isinstance(scores, pd.Series) and (index := named_levels(scores.index, names)).nlevels == len(
            names
        ):
            axes = tuple(index.unique(level) for level in range(index.nlevels))
        else:
            raise InputError(
                "a choice needs each candidate's score with its label, as in {'a': 12, 'b': 30}. "
                "Give that, or use release.log_likelihood."
            )
        if isinstance(scores, pd.Series) or scores.shape[-1:] != shape_of(axes):
            scores = align("true_answer", scores, axes).reshape(-1)
        if not np.isfinite(scores).all():
            raise InputError("true_answer holds NaN or infinity; give finite numbers.")
        choice = resolving.choose(self, axes, resolving.mask(self, axes))
        return choice.mechanism.log_likelihood(choice.result, scores[..., choice.entries])[()]

    def _own_axes(self, true: PerCell) -> Axes:
        """The result's own labels, or else its positions, for use where there is no domain."""
        names, is_bound = self._key_names, isinstance(self.mechanism, Bounds)
        given = true if is_bound else self.result
        inputs: list[PerCell] = [given, true, self.measured, *self.mechanism.per_cell]
        tables = [table for table in inputs if np.ndim(table)]
        if len({isinstance(table, pd.Series) for table in tables}) > 1:
            raise InputError(
                "only some of the result, true_answer and the per-cell parameters have labels, and there is "
                "no domain to match them by. Label all or none, or use release.log_likelihood."
            )
        if isinstance(given, pd.Series):
            index = named_levels(given.index, range(given.index.nlevels) if names is None else names)
            axes = [index.unique(name) for name in names or index.names if name in index.names]
        else:
            shape = () if names == [] else given.shape[-len(names or ()) :] if is_bound else given.shape
            axes = [pd.RangeIndex(length) for length in shape]
        if names is not None and len(axes) != len(names):
            raise InputError(f"the table needs one axis for each of {names}. Reshape it, or name its labels.")
        return tuple(axis.rename(name) for axis, name in zip(axes, names or range(len(axes)), strict=True))

    def __repr__(self) -> str:
        if isinstance(self.mechanism, Bounds):
            return f"Observation.constraint({self.query}, {repr(self.mechanism).removeprefix('Bounds(')}"
        defaults = {"neighbors": "add/remove", "max_rows": 1}
        stated = {k: v for k, v in vars(self).items() if k not in ("query", "mechanism") and v is not None}
        texts = [
            f"{name}={show(np.asarray(value) if isinstance(value, pd.Series) else value)}"
            for name, value in stated.items()
            if name not in defaults or value != defaults[name]
        ]
        return f"Observation({self.query}, {self.mechanism}, {', '.join(texts)})"
