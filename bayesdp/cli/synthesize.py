"""`bayesdp synthesize`: synthetic records from a release file."""

from pathlib import Path

import click

from bayesdp.cli.fit import release_in, write_file
from bayesdp.cli.formats import csv_text
from bayesdp.cli.targets import file_to_write
from bayesdp.cli.terminal import plain_messages
from bayesdp.inference.fitting import fit
from bayesdp.inference.synthesis import synthesize
from bayesdp.io.loading import load
from bayesdp.io.rows import PARQUET
from bayesdp.posterior import Posterior

# Fits that use chains need a few hundred draws to tell that they converged.
_DRAWS = 1000


@click.command("synthesize")
@click.argument("path", metavar="FILE", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "-o",
    "--output",
    **file_to_write("CSV or Parquet", PARQUET),
    help="Write CSV here, or Parquet if it ends in .parquet.",
)
@click.option("--draw", metavar="N", type=click.IntRange(0), help="Use this draw of the posterior, from 0.")
@click.option("--seed", metavar="N", type=click.IntRange(0), help="Makes the records repeatable.")
@click.option("--partial", is_flag=True, help="Also give the records of which only a prefix is known.")
def synthesize_command(
    path: Path, output: Path | None, draw: int | None, seed: int | None, partial: bool
) -> None:
    """Write synthetic records, a row for each. It costs no privacy.

    FILE is a release file, which gives its most likely data set unless there is a --draw, or a posterior.
    A domain too large to list always gives a draw.

    \b
      bayesdp synthesize trips.json -o trips.parquet
      bayesdp synthesize queries.json --draw 0 --seed 1 --partial
    """
    output = None if output == Path("-") else output
    if output and output.resolve() == path.resolve():
        raise click.UsageError("FILE and --output name one file. Give each its own.")
    with plain_messages():
        source = load(path)
        release = release_in(source, path)
        if draw is not None and not isinstance(source, Posterior):
            source, seed = fit(release, draws=max(_DRAWS, draw + 1), seed=seed), None
        records = synthesize(source, draw=draw, seed=seed, partial=partial)
        as_parquet = output and output.suffix.lower() in PARQUET
        data = records.to_parquet(index=False) if as_parquet else csv_text(records).encode()
        if output:
            write_file(output, data)
        else:
            click.echo(data, nl=False)
        click.echo(f"{len(records):,} records", err=True)
