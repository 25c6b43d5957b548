"""Tables, and the kernel that moves them."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from bayesdp.arrays import Floats
from bayesdp.inference.counts.kernels.state import BEGUN, KEPT, RANDOM
from bayesdp.inference.counts.kernels.sweeps import Batch, Schedule, sweep
from bayesdp.inference.counts.law import CellLaw
from bayesdp.inference.counts.model import Model
from bayesdp.inference.counts.moves import Pool


def new_counters(rng: np.random.Generator) -> NDArray[np.uint64]:
    counters = np.zeros(4, np.uint64)
    counters[RANDOM] = rng.integers(2**63)
    return counters


@dataclass(frozen=True, eq=False)
class Walker:
    """A batch of tables, each of which moves alone. `counts` and `sums` are the first one's."""

    model: Model
    law: CellLaw
    batch: Batch

    @staticmethod
    def at(
        model: Model, law: CellLaw, tables: Floats, rng: np.random.Generator, rates: Floats | None = None
    ) -> "Walker":
        """`tables` has a row of the merged cells for each, and so has `rates` if the law is Poisson."""
        tables, rows = model.with_latents(tables), len(model.forms)
        tilts = np.tile(law.weights.tilts, (len(tables), 1))
        if rates is not None:
            np.log(rates + 1e-300, out=tilts[:, : model.cells.size])
        sums = np.ascontiguousarray((model.matrix @ tables.T).T)
        spare = np.zeros(model.size + rows), np.zeros(rows)
        return Walker(
            model, law, Batch(tables, sums, tilts, np.zeros(len(tables)), new_counters(rng), *spare)
        )

    def only(self, index: int) -> "Walker":
        """A walker of one of the tables, in place."""
        own = {
            name: getattr(self.batch, name)[index : index + 1] for name in ("tables", "sums", "tilts", "logs")
        }
        return replace(self, batch=self.batch._replace(**own))

    @property
    def counts(self) -> Floats:
        return np.asarray(self.batch.tables[0])

    @property
    def sums(self) -> Floats:
        return np.asarray(self.batch.sums[0])

    def place(self, table: Floats) -> None:
        self.counts[:], self.sums[:] = table, self.model.matrix @ table

    def run(
        self,
        pool: Pool,
        sweeps: int,
        heat: float = 0.0,
        *,
        excursions: tuple[Pool, float] | None = None,
        out: Floats | None = None,
        mending: bool = False,
    ) -> float:
        """Sweep, and return the first table's log-likelihood. `excursions` are their moves and heat."""
        loose, loose_heat = excursions or (pool, 0.0)
        wander = (pool.length // 8 + 48) * (excursions is not None)
        schedule = Schedule(sweeps, pool.length, float(heat), wander, float(loose_heat), mending)
        out = np.empty((0, self.model.size)) if out is None else out
        sweep(
            self.model.factors,
            self.law.weights,
            pool.moves,
            pool.levers,
            loose.moves,
            schedule,
            self.batch,
            out,
        )
        return float(self.batch.logs[0])

    def kept_share(self) -> float:
        """The share of excursions that were kept, since the last time that this was asked."""
        counters = self.batch.counters
        share = float(counters[KEPT] / max(counters[BEGUN], 1))
        counters[BEGUN] = counters[KEPT] = 0
        return share
