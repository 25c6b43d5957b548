"""The data holder's side."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from os import PathLike
from typing import Any, Self

import pandas as pd

from bayesdp.arrays import PerCell
from bayesdp.curator.costs import Cost
from bayesdp.curator.ledger import Charge, Ledger, Terms
from bayesdp.curator.measuring import measure
from bayesdp.curator.noise import Noise, SecureNoise, SeededNoise
from bayesdp.curator.planning import Outcome, Plan, Planner, follow
from bayesdp.curator.prefixes import DEFAULT_MAX_NODES, measure_prefixes
from bayesdp.curator.protected import Protected
from bayesdp.curator.store import count_rows, open_store
from bayesdp.curator.thresholds import ThresholdTasks
from bayesdp.curator.training import gradient_descent, logistic_regression
from bayesdp.curator.views import derive, partition
from bayesdp.domain import Domain, as_domain
from bayesdp.errors import InputError, naming, show, whole
from bayesdp.inference.logistic.result import LogisticPosterior
from bayesdp.mechanisms import Budget, Neighbors
from bayesdp.mechanisms.privacy import checked_neighbors
from bayesdp.observation import Observation
from bayesdp.posterior import Posterior
from bayesdp.queries import Cdf, Column, Condition, Quantile, Query
from bayesdp.queries.conditions import as_condition
from bayesdp.records import Schema
from bayesdp.records.block import check_columns
from bayesdp.release import Release


class Curator(ThresholdTasks):
    """Private records, which answer queries with noise until a budget is spent. See docs/curator.md.

    The budget is `epsilon`, or `epsilon` and `delta`, or `rho`. It protects a person with up to `max_rows`
    rows; name a `person` column to have any more left out. Give `n` only if the number of rows is public:
    `neighbors` is then "replace" by default, and otherwise "add/remove".
    """

    def __init__(
        self,
        frame: Any,
        domain: Domain,
        epsilon: float | None = None,
        *,
        delta: float | None = None,
        rho: float | None = None,
        max_rows: int = 1,
        person: str | None = None,
        n: int | None = None,
        neighbors: Neighbors | None = None,
    ) -> None:
        with naming("Curator"):
            usual = "add/remove" if n is None else "replace"
            neighbors = checked_neighbors(usual if neighbors is None else neighbors)
            if person is not None and (n is not None or neighbors == "replace"):
                raise InputError(
                    "with person=, the number of rows that are kept is private. Leave out n= and neighbors=."
                )
            terms = Terms(
                Cost.stated(epsilon, delta, rho),
                neighbors,
                whole("max_rows", max_rows, 1),
                person,
                None if n is None else whole("n", n),
            )
            self._open(frame, Ledger(terms, as_domain(domain)))

    def _noise(self) -> Noise:
        return SecureNoise()

    def _open(self, frame: Any, ledger: Ledger) -> None:
        terms, schema = ledger.terms, Schema(ledger.first_domain)
        store = open_store(frame, terms.person, terms.max_rows)
        check_columns(store.columns, schema.domain.names)
        _ = schema.exclusions  # so that a faulty one is refused before anything is spent
        if terms.n is not None and count_rows(store, schema) != terms.n:
            raise InputError(f"n is {terms.n}, which is not the number of rows. Correct it, or leave it out.")
        self._protected = Protected(ledger, store, self._noise())

    def _view(self, protected: Protected) -> Self:
        view = object.__new__(type(self))
        view._protected = protected
        return view

    @property
    def domain(self) -> Domain:
        """The domain, with any derived attributes."""
        return self._protected.domain

    @property
    def release(self) -> Release:
        """Every observation so far, by any view. It is safe to publish."""
        return self._protected.ledger.release()

    @property
    def spent(self) -> Budget:
        """What all views together have spent."""
        with self._protected.ledger.current():
            return self._protected.ledger.accounts.spent()

    @property
    def remaining(self) -> Budget:
        """What can still be spent on these rows."""
        with self._protected.ledger.current():
            return self._protected.ledger.accounts.remaining(self._protected.path)

    @property
    def ledger(self) -> pd.DataFrame:
        """A row for each request that was paid for."""
        with self._protected.ledger.current():
            charges = [entry for entry in self._protected.ledger.entries if isinstance(entry, Charge)]
        rows = [
            {"request": each.what, **each.cost.keywords(), "parallel": bool(each.path)} for each in charges
        ]
        return pd.DataFrame(rows, columns=["request", "epsilon", "delta", "rho", "parallel"])

    def measure(
        self,
        query: Query,
        epsilon: float | None = None,
        *,
        delta: float | None = None,
        rho: float | None = None,
    ) -> Observation:
        """A noisy count, histogram, sum or mean. Noise is Laplace for `epsilon` alone, or else Gaussian."""
        if not isinstance(query, Query):
            raise InputError(f"measure got {show(query)}; give a query such as Count() or Histogram('age').")
        if isinstance(query, Quantile | Cdf):
            return self._measure_in_order(query, epsilon, delta=delta, rho=rho)
        with naming(f"Measuring {query}"):
            return measure(self._protected, query, Cost.stated(epsilon, delta, rho))

    def plan(
        self,
        questions: Query | Iterable[Query],
        epsilon: float | None = None,
        *,
        rho: float | None = None,
        width: float | Sequence[float] | None = None,
        candidates: Iterable[Query] | None = None,
        mass: float = 0.9,
        posterior: Posterior | None = None,
    ) -> Plan:
        """What to measure to answer the questions, and how wide their intervals would then be. It is free.

        The plan spends the budget, by default all that remains; or with `width`, only what that needs.
        `posterior` is by default the fit of the release so far.
        """
        with naming("plan"):
            return Planner(self._protected, questions, epsilon, rho, width, candidates, mass).plan(posterior)

    def follow(self, plan: Plan) -> list[Observation]:
        """Make a plan's measurements."""
        with naming("follow"):
            return follow(self._protected, plan)

    def learn(
        self,
        questions: Query | Iterable[Query],
        epsilon: float | None = None,
        *,
        rho: float | None = None,
        width: float | Sequence[float] | None = None,
        candidates: Iterable[Query] | None = None,
        mass: float = 0.9,
        draws: int = 4000,
        seed: int | None = None,
    ) -> Outcome:
        """Plan, measure and fit in turn, until each interval is within its `width` or the budget ends.

        `draws` and `seed` are the fit's. The noise has no seed.
        """
        with naming("learn"):
            return Planner(
                self._protected, questions, epsilon, rho, width, candidates, mass, draws, seed
            ).learn()

    def logistic_regression(
        self,
        label: str,
        epsilon: float | None = None,
        *,
        rho: float | None = None,
        features: Sequence[str] | None = None,
        intercept: bool = True,
        prior_scale: PerCell = None,
        public: pd.DataFrame | None = None,
        draws: int = 4000,
        seed: int | None = None,
    ) -> LogisticPosterior:
        """Choose and make the measurements for a regression, and return their `fit_logistic`.

        All but the budget are the fit's arguments. The noise has no seed.
        """
        with naming("logistic_regression"):
            cost = Cost.stated(epsilon, None, rho)
            return logistic_regression(
                self._protected, label, cost, features, intercept, prior_scale, public, draws, seed
            )

    def gradient_descent(
        self,
        label: str,
        epsilon: float | None = None,
        *,
        step_size: float,
        steps: int = 5,
        delta: float | None = None,
        rho: float | None = None,
        features: Sequence[str] | None = None,
        intercept: bool = True,
    ) -> pd.Series:
        """The last weights of noisy descent on the mean logistic loss. Each gradient is recorded."""
        with naming("gradient_descent"):
            cost = Cost.stated(epsilon, delta, rho)
            return gradient_descent(self._protected, label, cost, features, intercept, steps, step_size)

    def prefixes(
        self,
        *names: str,
        epsilon: float,
        depth: int | None = None,
        threshold: float | None = None,
        share: float | None = None,
        max_nodes: int = DEFAULT_MAX_NODES,
    ) -> Observation:
        """Noisy counts of one Text's prefixes, or of boxes whose sides are halved up to `depth` times.

        It descends where a count reaches `threshold`, on `share` of the budget. See docs/prefixes.md.
        """
        with naming("prefixes"):
            settings = {"threshold": threshold, "share": share, "max_nodes": max_nodes}
            return measure_prefixes(self._protected, names, Cost.stated(epsilon), depth, **settings)

    def where(self, condition: Condition) -> Self:
        """A view of the rows that meet a condition. It shares this budget and release."""
        return self._view(self._protected.filtered(as_condition(condition)))

    def partition(self, key: str | Column) -> dict[Hashable, Self]:
        """A view for each label of `key`, whether or not a row has it.

        Together they cost what the dearest one spends; under "replace" neighbours, the dearest two.
        """
        with naming("partition"):
            return {label: self._view(part) for label, part in partition(self._protected, key).items()}

    def derive(
        self, name: str, values: Any, function: Callable[..., Any], columns: Sequence[str] | None = None
    ) -> Self:
        """Add an attribute with these `values` to the domain of every view, and return this curator.

        `function` is called on each row, with the `columns` that its parameters name. If it raises, the row's
        value is missing.
        """
        with naming(f"Deriving {show(name)}"):
            derive(self._protected, name, values, function, columns)
        return self

    def save(self, path: str | PathLike[str]) -> None:
        """Write the ledger to a new file, which from then on gets each charge before it is answered.

        The file holds the terms, the charges and the observations, and nothing else about the records.
        """
        from bayesdp.io.ledger_file import save

        save(self._protected.ledger, path)

    @staticmethod
    def resume(path: str | PathLike[str], frame: Any) -> "Curator":
        """Go on with a saved ledger and the same records. All who use one file share one budget."""
        from bayesdp.io.ledger_file import resume

        curator = object.__new__(Curator)
        with naming("Curator.resume"):
            curator._open(frame, resume(path))
        return curator

    def __repr__(self) -> str:
        protected, terms = self._protected, self._protected.terms
        lines = [f"{type(self).__name__} over {self.domain}"]
        lines += [] if protected.where is None else [f"  Rows: those with {protected.where}"]
        bound = "as stated" if terms.person is None else f"the first of each {terms.person!r}"
        lines += [
            f"  Protects: up to {terms.max_rows} rows of a person ({bound}), under {terms.neighbors}",
            f"  Records: {'private' if terms.n is None else f'{terms.n:,}, stated to be public'}",
            f"  Budget: {terms.limit}; spent {self.spent}; remaining {self.remaining}",
        ]
        return "\n".join(lines)


class SimulatedCurator(Curator):
    """A curator with seeded noise, for experiments on public or made-up data. It protects nothing."""

    def __init__(self, *arguments: Any, seed: int | None = None, **keywords: Any) -> None:
        self._seed = None if seed is None else whole("seed", seed)
        super().__init__(*arguments, **keywords)

    def _noise(self) -> Noise:
        return SeededNoise(self._seed)

    def save(self, path: str | PathLike[str]) -> None:
        raise InputError("a simulation has no budget to keep. For its results, use curator.release.save.")
