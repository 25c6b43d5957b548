"""How strings go on past the leaves: each symbol's chance after the last, learned from opened nodes."""

from typing import NamedTuple

import numpy as np

from bayesdp.arrays import Floats, Ints
from bayesdp.prefix_tree import PrefixTree

# The chances after any symbol count as this many nodes, and even ones as this many among all nodes.
_ANY_SYMBOL, _EVEN = 3.0, 1.0


class Spelling(NamedTuple):
    # For each symbol, its row of `chances`. The last row serves those that end no opened node.
    rows: Ints
    chances: Floats

    def earlier(self, last: int, symbols: list[int]) -> float:
        """The chance that what follows the symbol `last` comes before `symbols`."""
        share = 0.0
        for before, symbol in reversed(list(zip([last, *symbols], symbols, strict=False))):
            chances = self.chances[self.rows[before]]
            share = chances[:symbol].sum() + chances[symbol] * share
        return share


def learn_spelling(tree: PrefixTree, shares: Floats) -> tuple[Spelling, Floats]:
    """From each opened node's children's shares. Also each one's squared error, beside that of one record.

    Every node has one vote, since a leaf is more like a rare prefix than like a common one.
    """
    fanout = tree.space.fanout
    lasts, which = np.unique(np.append(0, tree.symbol(tree.opened[1:])), return_inverse=True)
    rows, votes = np.full(fanout, -1), np.zeros((len(lasts) + 1, fanout))
    rows[lasts] = np.arange(len(lasts))
    np.add.at(votes, which, shares)

    def chances(after_last: Floats, after_any: Floats) -> Floats:
        return _normalised(after_last + _ANY_SYMBOL * _normalised(after_any + _EVEN / fanout))

    every = votes.sum(axis=0)
    by_others = chances(votes[which] - shares, every - shares)
    errors = ((shares - by_others) ** 2).sum(axis=1) / (1 - (by_others**2).sum(axis=1))
    return Spelling(rows, chances(votes, every)), errors


def _normalised(weights: Floats) -> Floats:
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))
