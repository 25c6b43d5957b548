"""Answers about a string or a small box that the question singles out within a leaf.

A leaf has far more strings than records, so under any one prior nearly all of them are absent from 95% of the
draws. But people ask about those that they expect to find. So the interval also covers a second prior, made
for the question, under which the leaf may well have a cluster just there.

Likewise, trips that leave one station fill many leaves, one for each destination. So if a question sums over
some axes, the second prior puts a leaf's records where the finer leaves with other destinations have theirs.
"""

from typing import Any, Self

import numpy as np

from bayesdp.answer import Answer


class TreeAnswer(Answer):
    # The answer under the second prior. Only `interval` uses it, so that the draws of all answers add up.
    _trusting: Answer | None = None

    @classmethod
    def of(cls, answer: Answer, trusting: Answer | None) -> Self:
        made = cls.__new__(cls)
        vars(made).update(vars(answer), _trusting=trusting)
        return made

    def interval(self, mass: float = 0.9) -> tuple[Any, Any]:
        """The least interval (lower, upper) that holds each prior's equal-tailed one."""
        if self._trusting is None:
            return super().interval(mass)
        ends = np.array([super().interval(mass), Answer.interval(self._trusting, mass)])
        lower, upper = np.fmin(*ends[:, 0]), np.fmax(*ends[:, 1])
        return (lower, upper) if self.shape else (lower.item(), upper.item())

    @property
    def notes(self) -> tuple[str, ...]:
        (lower, upper), (least, most) = self.interval(), super().interval()
        if not np.any(np.asarray(upper - lower) > 2 * np.asarray(most - least) + 1):
            return super().notes
        return (
            *super().notes,
            "The tree does not show where in their leaves these records lie. The interval allows for "
            "clusters just here, and the mean and sd hardly do: report the interval.",
        )

    def _combine(self, symbol: str, other: object, reflected: bool) -> Self:
        own, mine, theirs = super()._combine(symbol, other, reflected), _second(self), _second(other)
        if mine is self and theirs is other:
            return own
        return self.of(own, Answer._combine(mine, symbol, theirs, reflected))

    def __getitem__(self, key: object) -> Answer:
        return self.of(super().__getitem__(key), None if self._trusting is None else self._trusting[key])


def _second(operand: Any) -> Any:
    return operand if getattr(operand, "_trusting", None) is None else operand._trusting
