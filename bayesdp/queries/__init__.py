"""What can be asked of a table of counts."""

from bayesdp.queries.base import Counts, ListedCounts, Query, RecordQuery, as_query
from bayesdp.queries.coarsening import Cut, FloorDivide, Map
from bayesdp.queries.columns import Column, col
from bayesdp.queries.comparisons import Comparison, Membership
from bayesdp.queries.conditions import Condition, Junction, Not
from bayesdp.queries.ranks import Cdf, Quantile
from bayesdp.queries.statistics import Count, Histogram, Linear, Mean, Sum

__all__ = [
    "Cdf",
    "Column",
    "Comparison",
    "Condition",
    "Count",
    "Counts",
    "Cut",
    "FloorDivide",
    "Histogram",
    "Junction",
    "Linear",
    "ListedCounts",
    "Map",
    "Mean",
    "Membership",
    "Not",
    "Quantile",
    "Query",
    "RecordQuery",
    "Sum",
    "as_query",
    "col",
]
