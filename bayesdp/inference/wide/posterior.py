"""The posterior of a wide data set, which answers about a few attributes at a time."""

from dataclasses import replace
from os import PathLike

import numpy as np
import pandas as pd

from bayesdp.inference.wide.parts import Part
from bayesdp.inference.wide.store import RegionCounts, WideDraws
from bayesdp.posterior import Posterior
from bayesdp.predictive import PredictiveCheck, reruns
from bayesdp.queries import Query
from bayesdp.synthetic import check_rows, record_columns


class WidePosterior(Posterior):
    _draws: WideDraws

    def _draws_for(self, query: Query) -> WideDraws:
        return replace(self._draws, question=query)

    def synthetic(self, draw: int = 0) -> pd.DataFrame:
        ((columns, weights, _),) = self._draws.data.only(self._checked(draw)).blocks
        order, domain = np.lexsort(columns[::-1]), self.release.domain
        weights, found = check_rows(weights[order].astype(np.int64)), dict[str, object]()
        for attribute, column in zip(self._draws.regions.attributes, columns, strict=True):
            found |= record_columns(Part(domain, [attribute.whole()]), column[order].repeat(weights))
        return pd.DataFrame({name: found[name] for name in (*domain.names, *domain.groupings)})

    def predictive_check(self) -> PredictiveCheck:
        regions = self._draws.regions
        return PredictiveCheck(reruns(regions.as_release(), RegionCounts(self._draws.data, regions)))

    def save(self, path: str | PathLike[str]) -> None:
        from bayesdp.io.wide_file import save

        save(self, path)
