"""The posterior of one query."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesdp.arrays import OPERATORS, UNARY, Arithmetic, Array, Axes, Floats, Table, flat_index, positions
from bayesdp.convergence import Mixing, mean_ess, mixing, suspects
from bayesdp.display import as_html, as_text, figure
from bayesdp.errors import InputError, naming, probability, show
from bayesdp.queries import Query
from bayesdp.queries.base import join_text
from bayesdp.replicas import Derived, MakeReplicas, no_replicas, prior_share
from bayesdp.replicas import Replicas as Replicas

_VALUES_AT_ONCE = 2**22
_ALL = slice(None)


class Answer(Arithmetic):
    """Draws of a query's value, and their summaries: numbers for a single value, and arrays for a table.

    Answers combine by arithmetic and comparison. A comparison's `mean` is its probability. Draws in which
    the value is undefined, such as 0/0, are counted in `undefined` and left out of the summaries.
    `chains` is 1 if the draws are independent.
    """

    def __init__(
        self,
        text: str,
        table: Table,
        replicas: MakeReplicas | None = None,
        *,
        chains: int = 1,
        compound: bool = False,
    ) -> None:
        self.chains = chains
        self._text, self._table, self._compound = text, table, compound
        self._make_replicas = replicas or no_replicas
        self._table.values.flags.writeable = False

    @property
    def draws(self) -> Array:
        """An array (draws, *shape of the query), with equal chains one after another."""
        return self._table.values

    @property
    def axes(self) -> Axes:
        """The labels along each of the query's axes."""
        return self._table.axes

    @property
    def shape(self) -> tuple[int, ...]:
        return self.draws.shape[1:]

    def _summarise(
        self,
        statistic: Callable[..., Array],
        lenient: Callable[..., Array],
        usable: Callable[..., Array] = np.isfinite,
    ) -> Any:
        """Apply a statistic over the draws, a slice at a time so that no copy of them all is made."""
        flat = self.draws.reshape(len(self.draws), -1)
        step, parts = max(_VALUES_AT_ONCE // len(flat), 1), []
        for start in range(0, flat.shape[1], step):
            values = flat[:, start : start + step].astype(np.float64, copy=False)
            finite = usable(values)
            # numpy warns of a column with nothing usable, and silencing warnings is not safe among threads.
            empty = ~finite.any(axis=0)
            with np.errstate(all="ignore"):
                if finite.all():
                    parts.append(statistic(values, axis=0))
                else:
                    filled = np.where(finite, values, np.where(empty, 0.0, np.nan))
                    parts.append(np.where(empty, np.nan, lenient(filled, axis=0)))
        joined = np.concatenate(parts, axis=-1)
        return _plain(joined.reshape(joined.shape[:-1] + self.shape))

    @cached_property
    def mean(self) -> Any:
        return self._summarise(np.mean, np.nanmean)

    @cached_property
    def sd(self) -> Any:
        return self._summarise(np.std, np.nanstd)

    @cached_property
    def undefined(self) -> Any:
        """The share of draws in which the value is not a finite number."""
        return _plain(1 - np.isfinite(self.draws).mean(axis=0))

    @cached_property
    def mcse(self) -> Any:
        """The Monte Carlo standard error of `mean`."""
        worth = self._defined_draws if self.chains == 1 else mean_ess(self.draws, self.chains)
        return _plain(self.sd / np.sqrt(np.maximum(worth, 1)))

    @property
    def _defined_draws(self) -> Any:
        return len(self.draws) * (1 - self.undefined)

    @cached_property
    def _mixing(self) -> Mixing:
        if self.chains == 1:
            return Mixing(np.ones(self.shape), self._defined_draws, self._defined_draws)
        return mixing(self.draws, self.chains)

    @property
    def ess(self) -> Any:
        """How many independent draws these are worth: the lesser of the bulk's and the tails' figures."""
        return _plain(self._mixing.ess)

    @property
    def rhat(self) -> Any:
        """Rank-normalised split R-hat, which is near 1 if the chains agree."""
        return _plain(self._mixing.rhat)

    @cached_property
    def _convergence_note(self) -> str | None:
        if self.chains == 1:
            return None
        worst = mixing(
            self.draws.reshape(len(self.draws), -1)[:, suspects(self.draws, self.chains)], self.chains
        )
        if not worst.is_poor(len(self.draws)):
            return None
        return (
            f"The chains have not converged for {'some entries' if self.shape else 'this answer'} ({worst}), "
            "so intervals may be too narrow. See .rhat and .ess, and fit again with more draws=."
        )

    def quantile(self, q: float) -> Any:
        """The lowest draw with at least the share `q` of the draws at or below it."""
        return self._quantiles(probability("q", q))

    def _quantiles(self, q: float | list[float]) -> Any:
        return self._summarise(
            lambda values, axis: np.quantile(values, q, axis, method="inverted_cdf"),
            lambda values, axis: np.nanquantile(values, q, axis, method="inverted_cdf"),
            lambda values: ~np.isnan(values),
        )

    def interval(self, mass: float = 0.9) -> tuple[Any, Any]:
        """The equal-tailed interval (lower, upper). Both ends are included."""
        tail = (1 - probability("mass", mass)) / 2
        lower, upper = self._quantiles([tail, 1 - tail])
        return _plain(lower), _plain(upper)

    @cached_property
    def _replicas(self) -> Replicas | None:
        return self._make_replicas()

    @cached_property
    def prior_share(self) -> Any:
        """About how much of the uncertainty the prior decides, from 0 to 1.

        It is the larger of the share of the variance that comes from splits that nothing measured, and
        the posterior variance over the prior's mean squared distance from the posterior mean.
        It is NaN if the engine cannot tell.
        """
        if self._replicas is None:
            return _plain(np.full(self.shape, np.nan))
        # A comparison is judged by its differences: a close call is near even under any prior.
        tables = (table.margins or (table.values,) for table in (self._table, *self._replicas))
        shares = [self._prior_share(*draws) for draws in zip(*tables, strict=True)]
        return _plain(np.max(shares, axis=0) * (self.sd > 1e-9 * np.abs(self.mean)))

    def _prior_share(self, draws: Array, *replicas: Array) -> Floats:
        own = self if draws is self.draws else Answer(self._text, Table(draws, self.axes))
        return prior_share(own.mean, own.sd, *replicas)

    @property
    def rests_on_prior(self) -> Any:
        """Whether the answer rests mainly on the prior, so that another prior would give another answer."""
        return self.prior_share > 0.5

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader should know before quoting the answer."""
        notes = [self._convergence_note] if self._convergence_note else []
        if (count := np.count_nonzero(self.rests_on_prior)) > 0:
            subject = (
                f"{count:,} of {np.size(self.mean):,} entries rest" if self.shape else "This answer rests"
            )
            notes.append(f"{subject} mainly on the prior: the release says little here.")
        if (worst := np.max(self.undefined)) > 0:
            subject = (
                f"{np.count_nonzero(self.undefined):,} entries are undefined in up to"
                if self.shape
                else "It is undefined in"
            )
            notes.append(
                f"{subject} {worst:.2%} of draws (a division by zero, or no records). The summaries are of "
                "the rest, though an infinite draw counts towards the interval."
            )
        return tuple(notes)

    def to_frame(self, mass: float = 0.9) -> pd.DataFrame:
        """One row for each entry: mean, sd, the interval of this mass, and whether it rests on the prior."""
        lower, upper = self.interval(mass)
        columns = {
            "mean": self.mean,
            "sd": self.sd,
            "lower": lower,
            "upper": upper,
            "rests_on_prior": self.rests_on_prior,
        }
        if np.any(self.undefined):
            columns["undefined"] = self.undefined
        index = flat_index(self.axes) if self.axes else [self._text]
        return pd.DataFrame({name: np.ravel(values) for name, values in columns.items()}, index=index)

    def _combine(self, symbol: str, other: object, reflected: bool) -> Self:
        if isinstance(other, Query):
            raise InputError(f"{other} is a query, not an answer. Ask it first: posterior.ask(...).")
        operation = OPERATORS[symbol]
        mine = self._text if symbol in UNARY else self._operand_text()
        theirs = other._operand_text() if isinstance(other, Answer) else other
        text = join_text(theirs, symbol, mine) if reflected else join_text(mine, symbol, theirs)
        with naming(text):
            table = self._table.apply(
                operation, other._table if isinstance(other, Answer) else other, reflected=reflected
            )
        step = partial(_apply, operation, reflected)
        replicas = (
            Derived(step, self._make_replicas, other._make_replicas)
            if isinstance(other, Answer)
            else Derived(partial(step, other=other), self._make_replicas)
        )
        return type(self)(
            text if len(text) < 300 else f"{text[:140]} ... {text[-140:]}",
            table,
            replicas,
            chains=max(self.chains, other.chains if isinstance(other, Answer) else 1),
            compound=True,
        )

    def _operand_text(self) -> str:
        return f"({self._text})" if self._compound else self._text

    def __array__(self, *args: object, **kwargs: object) -> Array:
        raise InputError(f"{self._text} is uncertain, so it has no one value. Use its .mean or its .draws.")

    def __float__(self) -> float:
        return float(self.__array__())

    def __getitem__(self, key: object) -> "Answer":
        """The part with these labels on the first axes. `:` keeps an axis whole."""
        labels = key if isinstance(key, tuple) else (key,)
        if len(labels) > len(self.axes) or any(
            np.ndim(k) or isinstance(k, slice) and k != _ALL for k in labels
        ):
            raise InputError(
                f"{self._text} cannot be indexed by {show(key)}. Give one label, or `:`, for each of its "
                f"axes {[axis.name for axis in self.axes]}; to go by position, index its .mean or .draws."
            )
        places = [
            label
            if isinstance(label, slice)
            else int(positions(f"The index of {self._text}", axis, [label])[0])
            for axis, label in zip(self.axes, labels, strict=False)
        ]
        text = (
            f"{self._operand_text()}[{', '.join(':' if isinstance(k, slice) else show(k) for k in labels)}]"
        )
        take = partial(_take, places)
        return Answer(text, take(self._table), Derived(take, self._make_replicas), chains=self.chains)

    def __iter__(self) -> Any:
        raise InputError(f"{self._text} cannot be looped over. Loop over its .mean, .draws or .to_frame().")

    def plot(self, kind: str | None = None, *, mass: float = 0.9, ax: Any = None) -> Any:
        """Draw a "distribution", "forest", "band" or "heatmap", as suits the shape. Returns the Axes."""
        from bayesdp.plots.answers import plot_answer

        return plot_answer(self, kind, mass, ax)

    def _summary(self) -> pd.DataFrame | str:
        if self.shape:
            return self.to_frame().rename(columns={"lower": "5%", "upper": "95%"})
        if self.draws.dtype == bool:
            return f"probability {self.mean:.3f}"
        mean, sd, lower, upper = (figure(value, self.sd) for value in (self.mean, self.sd, *self.interval()))
        return f"{mean} (sd {sd}), 90% interval [{lower}, {upper}]"

    def __repr__(self) -> str:
        return as_text(self._text, self._summary(), self.notes)

    def _repr_html_(self) -> str:
        return as_html(self._text, self._summary(), self.notes)


def _apply(operation: Callable[..., Array], reflected: bool, table: Table, other: object) -> Table:
    return table.apply(operation, other, reflected=reflected)


def _take(places: list[int | slice], table: Table) -> Table:
    dropped = [i for i, place in enumerate(places) if isinstance(place, int)]
    values, *margins = (each[_ALL, *places] for each in (table.values, *table.margins))
    return Table(values, tuple(axis for i, axis in enumerate(table.axes) if i not in dropped), tuple(margins))


def _plain(values: Any) -> Any:
    return np.asarray(values).item() if np.ndim(values) == 0 else values
