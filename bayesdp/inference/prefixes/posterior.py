"""The posterior of a measured tree, which answers about any prefix or rectangle."""

from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from typing import Any, NoReturn

import pandas as pd

from bayesdp.answer import Answer
from bayesdp.arrays import Array
from bayesdp.errors import InputError, UnsupportedError
from bayesdp.grid import Grid, names_used
from bayesdp.inference.prefixes.leaves import GridDraws, LeafDraws
from bayesdp.inference.prefixes.measured import MeasuredTree
from bayesdp.inference.prefixes.named import TreeAnswer
from bayesdp.inference.prefixes.records import point_records, string_records
from bayesdp.posterior import About, Posterior
from bayesdp.predictive import PredictiveCheck, reruns
from bayesdp.queries import Query, as_query


def question_grid(measured: MeasuredTree, query: Query) -> Grid:
    """The tree's attributes, cut just where the question cuts them."""
    domain, names = measured.release.domain, measured.tree.space.names
    if others := [name for name in names_used(domain, query) if name not in names]:
        raise InputError(f"the tree says nothing of {others[0]!r}. Ask about {', '.join(map(repr, names))}.")
    grid = Grid(domain.restricted(names, ()), [query])
    if summed := grid.binned_sums(query):
        raise UnsupportedError(
            f"a tree gives counts, and no sums of {summed[0]!r}. Give bins their values with "
            ".cut(edges, labels=values), or use the records of posterior.synthetic(draw)."
        )
    return grid


class TreePosterior(Posterior):
    _draws: LeafDraws

    def _draws_for(self, query: Query) -> GridDraws:
        return GridDraws(self._draws, question_grid(self._draws.measured, query))

    def ask(self, query: Query | Callable[[Array], Any], about: About = "dataset") -> Answer:
        answer, asked = super().ask(query, about), as_query(query)
        trusting = replace(self._draws_for(asked), trusting=True)
        differs = trusting.named.any() or trusting.ignored.any()
        second = Answer("", asked.evaluate(trusting.counts(about))) if differs else None
        return TreeAnswer.of(answer, second)

    def synthetic(self, draw: int = 0, *, partial: bool = False) -> pd.DataFrame:
        """One plausible data set. It has only strings that the release confirms, unless it is `partial`."""
        counts, measured = self._table(draw), self._draws.measured
        if measured.tree.space.text:
            return string_records(measured, counts, partial)
        return point_records(measured, self._draws.points(int(draw), counts), partial)

    def predictive_check(self) -> PredictiveCheck:
        return PredictiveCheck(
            reruns(self._draws.measured.on_leaves(matrices=True), self._draws.counts("dataset"))
        )

    def plot(self, *_: object, **__: object) -> NoReturn:
        raise UnsupportedError(
            "a tree has no table to draw. Use .ask(Histogram(...)).plot(), or .synthetic()."
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write the release and the seed as netCDF. `bayesdp.load` fits it again, to the same draws."""
        from bayesdp.io.tree_file import save

        save(self, path)
