"""One payment, shared among measurements that each depend on the last."""

import math
from fractions import Fraction

from bayesdp.curator.costs import Cost
from bayesdp.curator.measuring import Request, share, with_rho
from bayesdp.curator.protected import Protected
from bayesdp.curator.totals import Total, total_of
from bayesdp.errors import UnsupportedError
from bayesdp.observation import Observation
from bayesdp.queries import Count, Query

_SMALLEST = Fraction(1, 10**6)


class Training:
    def __init__(self, protected: Protected, cost: Cost, what: str) -> None:
        if protected.filters:
            raise UnsupportedError(
                "a model is trained on all the rows, not on a view. Ask the whole curator, and make the "
                "view's attribute a feature."
            )
        self.protected, self._cost, self._left = protected, with_rho(cost), Fraction(1)
        self.observations: list[Observation] = []
        # A budget too small to sample noise for is refused while that is free.
        Request(protected, total_of(Count(), protected.domain, protected.terms), share(self._cost, _SMALLEST))
        self.grant = protected.spend(self._cost, what)

    @property
    def left(self) -> Fraction:
        """The share of the payment that has not been used."""
        return self._left

    def take(self, part: Fraction) -> Cost:
        assert 0 < part <= self._left
        self._left -= part
        return share(self._cost, part)

    @property
    def norm(self) -> int:
        """The norm of a row's term that the noise is sized to: L2 for Gaussian noise, or else L1."""
        return 2 if self._cost.rho else 1

    def measure(self, what: Query | Total, part: Fraction) -> Observation:
        total = (
            what if isinstance(what, Total) else total_of(what, self.protected.domain, self.protected.terms)
        )
        observation = Request(self.protected, total, self.take(part)).answer(self.grant)
        self.observations.append(observation)
        return observation

    def epsilon_per_row(self, part: Fraction = Fraction(1)) -> float:
        """The pure ε that a share buys for adding or removing one row."""
        cost, terms = share(self._cost, part), self.protected.terms
        epsilon = float(cost.epsilon) if cost.epsilon else math.sqrt(2 * (cost.rho or 0))
        return epsilon * (1 - 1e-14) / terms.max_rows / (2 if terms.neighbors == "replace" else 1)
