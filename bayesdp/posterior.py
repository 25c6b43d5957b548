"""What a fit returns: answers to any query, from draws whose making it knows nothing of."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from os import PathLike
from typing import Any, Literal, Protocol, TypeAlias, get_args

import pandas as pd

from bayesdp.answer import Answer, Replicas
from bayesdp.arrays import Array, Ints, Table
from bayesdp.display import as_html
from bayesdp.errors import (
    ConvergenceWarning,
    InputError,
    UnsupportedError,
    naming,
    show,
    whole,
)
from bayesdp.observation import Observation
from bayesdp.predictive import PredictiveCheck, reruns
from bayesdp.priors import Beta, Dirichlet, LogLinear, Prior
from bayesdp.queries import Counts, Query, as_query
from bayesdp.queries.base import Combined
from bayesdp.release import Release, as_observations
from bayesdp.synthetic import check_rows, synthetic_frame

About: TypeAlias = Literal["dataset", "population"]

REPLICA_DRAWS = 200


class Draws(Protocol):
    """What an engine hands over. The same call always gives the same draws."""

    def counts(self, about: About) -> Counts:
        """Draws of the data set's table, or of n times the population's shares."""

    def replicas(self, about: About) -> tuple[Counts, Counts, Counts] | None:
        """Sets of `REPLICA_DRAWS` more draws, or as many as the fit has, as `Replicas` describes them."""

    def table(self, draw: int) -> Ints:
        """One draw of the data set's whole table, flat."""


@dataclass(frozen=True)
class Diagnostics:
    """How far the draws can be trusted. `effective_draws` and `rhat` are the worst that the fit saw.

    Only some engines have the other two figures. `log_marginal_likelihood` is the log probability of the
    results, for comparing priors on one release. `tolerance` is the error, in nats, allowed in each
    likelihood that is passed up the tree.
    """

    draws: int
    effective_draws: float
    log_marginal_likelihood: float | None = None
    tolerance: float | None = None
    warnings: tuple[str, ...] = ()
    rhat: float = 1.0
    divergences: int = 0
    converged: bool = True
    # The draws that a divergence came just before.
    diverging: tuple[int, ...] = field(default=(), repr=False)

    def describe(self, chains: int) -> str:
        worth = f"worth {self.effective_draws:,.0f} independent ones"
        if chains == 1:
            return f"{self.draws:,}, {worth}"
        diverged = f"; {self.divergences:,} divergences" * bool(self.divergences)
        return f"{self.draws:,} in {chains} chains, {worth} at worst; R-hat up to {self.rhat:.3f}{diverged}"


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """Made by `bayesdp.fit`. All of its answers share one set of draws, so they add up."""

    release: Release
    # None if it was learned from the release.
    prior: Prior | LogLinear | None
    method: str
    diagnostics: Diagnostics
    # The posterior of the population's shares, if it has a closed form.
    conjugate: Dirichlet | Beta | None
    _prior_text: str
    _draws: Draws
    _refit: Callable[[Release], "Posterior"]
    chains: int = field(default=1)

    @property
    def draws(self) -> int:
        return self.diagnostics.draws

    @property
    def log_marginal_likelihood(self) -> float:
        if self.diagnostics.log_marginal_likelihood is None:
            raise UnsupportedError(
                "Markov chains give no marginal likelihood. To judge a prior, use .predictive_check()."
            )
        return self.diagnostics.log_marginal_likelihood

    def ask(self, query: Query | Callable[[Array], Any], about: About = "dataset") -> Answer:
        """The posterior of a query, or of a function of the table of counts.

        `about="population"` asks it of n times the shares in the population that the records were drawn
        from, and so includes sampling error.
        """
        if about not in get_args(About):
            raise InputError(f"about is {show(about)}; give 'dataset' or 'population'.")
        asked = as_query(query)
        text = f"{asked}{' in the population' * (about == 'population')}"
        with naming(text[:200]):
            draws = self._draws_for(asked)
            table = asked.evaluate(draws.counts(about))

        @cache
        def replicas() -> Replicas | None:
            tables: dict[int, Table] = {}  # an engine repeats a set where nothing differs
            if (sets := draws.replicas(about)) is None:
                return None
            for counts in sets:
                if id(counts) not in tables:
                    tables[id(counts)] = asked.evaluate(counts)
            return Replicas(*(tables[id(counts)] for counts in sets))

        answer = Answer(text, table, replicas, chains=self.chains, compound=isinstance(asked, Combined))
        if note := answer._convergence_note:
            warnings.warn(f"{text[:200]}: {note}", ConvergenceWarning, stacklevel=2)
        return answer

    def _draws_for(self, query: Query) -> Draws:
        self.release.grid.check_resolves(query)
        return self._draws

    def update(self, observations: Observation | Iterable[Observation]) -> "Posterior":
        """The posterior given more results about the same records. A learned prior is learned again."""
        old = self.release
        return self._refit(old.with_observations((*old.observations, *as_observations(observations))))

    def synthetic(self, draw: int = 0) -> pd.DataFrame:
        """One plausible data set, a row for each record, sorted. Each `draw` gives another.

        A continuous attribute comes as the release's bins. Each grouping has a column too.
        """
        return synthetic_frame(self.release.grid, self._table(draw))

    def _table(self, draw: int) -> Ints:
        return check_rows(self._draws.table(self._checked(draw)))

    def _checked(self, draw: int) -> int:
        if (index := whole("draw", draw)) >= self.draws:
            raise InputError(f"draw is {index}; give one from 0 to {self.draws - 1}.")
        return index

    def predictive_check(self) -> PredictiveCheck:
        """Compare each noisy result with those that its mechanism gives on the posterior's data sets."""
        return PredictiveCheck(reruns(self.release, self._draws.counts("dataset")))

    def plot(self, observation: int | None = None, *, mass: float = 0.9, ax: Any = None) -> Any:
        """Draw an observation's results beside the posterior of its query. Returns the Axes.

        Observations are numbered from 1, as the release prints them. The default is the largest.
        """
        from bayesdp.plots.releases import plot_release

        return plot_release(self, observation, mass, ax)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the release and the draws as netCDF. After `bayesdp.load`, the answers are the same."""
        from bayesdp.io.posterior_file import save

        save(self, path)

    def to_arviz(self, queries: Mapping[str, Query] | None = None, about: About = "dataset") -> Any:
        """Draws of the named queries for ArviZ; by default, of the whole table, or a wide one's margins.

        The noisy results and their posterior predictions come too.
        """
        from bayesdp.io.arviz import to_arviz

        return to_arviz(self, queries, about)

    def __repr__(self) -> str:
        lines = [
            f"Posterior given {self.release}",
            f"  Prior: {self._prior_text}",
            f"  Method: {self.method}",
            f"  Draws: {self.diagnostics.describe(self.chains)}",
            "  Assumes: the noise is as stated and independent, and every result is about the same records",
        ]
        if self.conjugate is not None:
            lines.append(f"  Population shares: {self.conjugate}")
        return "\n".join(lines + [f"  Warning: {warning}" for warning in self.diagnostics.warnings])

    def _repr_html_(self) -> str:
        return as_html("Posterior", repr(self).removeprefix("Posterior "))
