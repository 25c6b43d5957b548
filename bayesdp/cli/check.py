"""`bayesdp check`: whether a prior makes adaptive analysis safe."""

import re
from decimal import Decimal

import click

from bayesdp.adaptivity.checker import check_adaptivity
from bayesdp.adaptivity.populations import DirichletMixture, linear_code_prior
from bayesdp.adaptivity.proxies import AnyPrior
from bayesdp.cli.terminal import plain_messages
from bayesdp.domain import Domain
from bayesdp.errors import InputError, probability
from bayesdp.priors import Dirichlet, DirichletTree

_PRIORS = "dirichlet:ALPHA, tree:C[,C...], mixture:ALPHA,ALPHA[,...] or code:DIMENSION"
_NUMBER = re.compile(r"(\d+|\d{1,3}([,_]\d{3})+)(\.\d+)?(e\+?\d{1,3})?", re.IGNORECASE)


class _Count(click.ParamType):  # type: ignore[type-arg, unused-ignore]  # generic only in newer clicks
    """A whole number, also as the verdict prints one: 50,000 or 6.38e+15."""

    name = "count"

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> int:
        text = str(value).strip()
        number = Decimal(text.replace(",", "") if _NUMBER.fullmatch(text) else 0)
        if not 1 <= number <= 10**300 or number != int(number):
            self.fail(
                f"got {value!r}; give a whole number from 1 to 1e300, such as 50000 or 5e4.", param, ctx
            )
        return int(number)


def _prior(text: str, cells: int) -> tuple[AnyPrior, Domain]:
    kind, _, rest = text.lower().partition(":")
    try:
        numbers = [float(part) for part in rest.split(",")]
    except ValueError:
        numbers = []
    if cells >= 2**63:
        raise InputError(f"--cells is {cells:.3g}; give fewer than 2**63. Count only the attributes in use.")
    domain = Domain(cell=range(cells))
    match kind, numbers:
        case "dirichlet", [alpha]:
            return Dirichlet(alpha), domain
        case "tree", [_, *_]:
            return DirichletTree(numbers), domain
        case "mixture", [_, *_]:
            return DirichletMixture(map(Dirichlet, numbers)), domain
        case "code", [dimension] if dimension.is_integer():
            if cells % 2:
                raise InputError(
                    f"--cells is {cells}; a code has two for each position, so give an even number."
                )
            return linear_code_prior(cells // 2, int(dimension), seed=0)
    raise click.BadParameter(f"got {text!r}; give {_PRIORS}.", param_hint="'--prior'")


@click.command("check", context_settings={"show_default": True})
@click.option("--cells", metavar="N", type=_Count(), required=True, help="Values a record can take.")
@click.option("--n", metavar="N", type=_Count(), required=True, help="Records in the sample.")
@click.option("--queries", metavar="N", type=_Count(), required=True, help="Queries to be asked.")
@click.option("--accuracy", metavar="E", type=float, required=True, help="Error allowed in a share, as 0.02.")
@click.option("--failure", metavar="P", default=0.05, help="The chance allowed of any larger error.")
@click.option("--prior", metavar="PRIOR", default="dirichlet:1", help=f"{_PRIORS}.")
@click.option("--strict", is_flag=True, help="Exit with status 3 unless the plan is safe.")
def check_command(
    cells: int, n: int, queries: int, accuracy: float, failure: float, prior: str, strict: bool
) -> None:
    """Say whether one sample can answer queries that are each chosen after the last answer.

    The verdict is on average over the prior. dirichlet:ALPHA adds ALPHA imagined records to each cell, so
    on many cells a plan may be safe only because the prior outweighs the sample.
    """
    with plain_messages():
        verdict = check_adaptivity(
            *_prior(prior, cells),
            n=n,
            n_queries=queries,
            accuracy=probability("--accuracy", accuracy),
            failure=probability("--failure", failure),
        )
        click.echo(f"Prior: {prior} on {cells:,} cell{'s' * (cells != 1)}\n{verdict}")
    if strict and not verdict.safe:
        raise SystemExit(3)
