"""`bayesdp fit`: answers from a release file, or from a table of noisy counts."""

import io
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
import numpy as np

from bayesdp.answer import Answer
from bayesdp.arrays import check_answer_size
from bayesdp.cli.formats import FORMATS, Reply, csv_text
from bayesdp.cli.table_options import SECTIONS, in_options, read_file, table_options
from bayesdp.cli.targets import NETCDF, PICTURES, file_to_write
from bayesdp.cli.terminal import plain_messages
from bayesdp.domain import Domain
from bayesdp.errors import InputError, TooLargeError, naming, probability, show
from bayesdp.grid import Grid
from bayesdp.inference import prefixes
from bayesdp.inference.arguments import MAX_DRAWS
from bayesdp.inference.choosing import grid_for, is_listed
from bayesdp.inference.fitting import fit
from bayesdp.io.delimited import column_name
from bayesdp.io.expressions import parse_query
from bayesdp.io.files import replace_file
from bayesdp.posterior import About, Posterior
from bayesdp.priors import Dirichlet
from bayesdp.queries import Count, Histogram, ListedCounts, Query, col
from bayesdp.release import Release

_EXIT_CODES = """Exit codes: 0 answered, perhaps with warnings; 1 a file or a question is wrong, or the
release cannot be fitted; 2 an option is wrong, or the file does not exist."""


def _prior(context: click.Context, option: click.Parameter, text: str) -> Dirichlet | None:
    kind, _, alpha = text.lower().partition(":")
    try:
        if kind == "dirichlet":
            return Dirichlet(float(alpha))
    except ValueError:
        pass
    if text.lower() != "learned":
        raise click.BadParameter(f"got {text!r}; give learned, or dirichlet:ALPHA with ALPHA above 0.")
    return None


def _mass(context: click.Context, option: click.Parameter, mass: float) -> float:
    try:
        return probability("the mass", mass)
    except InputError as error:
        raise click.BadParameter(f"{error} A 95% interval is 0.95.") from None


class _Sectioned(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                title = next((title for title in SECTIONS if option.opts[0] in SECTIONS[title]), "Options")
                sections.setdefault(title, []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


@click.command("fit", cls=_Sectioned, context_settings={"show_default": True}, epilog=_EXIT_CODES)
@click.argument("path", metavar="FILE", type=click.Path(exists=True, path_type=Path))
@click.option("--ask", "expressions", metavar="EXPR", multiple=True, help="A question; may be repeated.")
@click.option(
    "--about",
    type=click.Choice(["dataset", "population"]),
    default="dataset",
    help="The records themselves, or the population that they were drawn from.",
)
@click.option("--interval", "mass", metavar="MASS", default=0.9, callback=_mass, help="Of each interval.")
@click.option(
    "--prior",
    metavar="PRIOR",
    default="learned",
    callback=_prior,
    help="learned, or dirichlet:ALPHA per cell.",
)
@click.option(
    "--draws", metavar="N", type=click.IntRange(1, MAX_DRAWS), default=4000, help="Posterior draws."
)
@click.option("--seed", metavar="N", type=click.IntRange(0), help="Makes the answers repeatable.")
@click.option(
    "--format",
    "form",
    type=click.Choice(list(FORMATS), case_sensitive=False),
    help="Of the answers.  [default: as -o ends, or table]",
)
@click.option(
    "-o",
    "--output",
    **file_to_write("text: a table, .csv or .json"),
    help="Write the answers here, and not to stdout.",
)
@click.option(
    "--plot",
    **file_to_write("a picture", PICTURES, only=True),
    help="Draw each answer, as .png, .svg or .pdf.",
)
@click.option("--synthetic", **file_to_write("CSV"), help="Write one plausible data set, as CSV.")
@click.option(
    "--save",
    **file_to_write("netCDF", NETCDF),
    help="Write the posterior as netCDF, to ask again with no new fit.",
)
@table_options
def fit_command(
    path: Path,
    expressions: tuple[str, ...],
    about: About,
    mass: float,
    prior: Dirichlet | None,
    draws: int,
    seed: int | None,
    form: str | None,
    output: Path | None,
    plot: Path | None,
    synthetic: Path | None,
    save: Path | None,
    **options: Any,
) -> None:
    """Fit a release and answer questions about it.

    FILE is a release file (JSON), a saved posterior, or a CSV, TSV or Parquet table with a row for each
    cell: label columns, and `count`. A table needs its --mechanism:

    \b
      bayesdp fit counts.csv --mechanism laplace --scale 5 --format csv
      bayesdp fit release.json --ask "count(age >= 65)"

    With no --ask, print each cell's estimate and interval. Questions look like these:

    \b
      count(age >= 65 and insured) / count(age >= 65)
      histogram(sex, age // 10, where=not insured)
      mean(age, by=sex)
      count(sex == "F") > count(sex == "M")
    """
    output = None if output == Path("-") else output
    files = [file.resolve() for file in (path, output, plot, synthetic, save) if file]
    if len(set(files)) < len(files):
        raise click.UsageError("FILE and the files to write name one file twice. Give each its own.")
    write = FORMATS.get(form or (output.suffix[1:].lower() if output else ""), FORMATS["table"])
    with plain_messages():
        with _as_options(options["mechanism"] is not None):
            loaded = read_file(path, options)
        release = release_in(loaded, path)
        domain = release.domain
        questions = [(text.strip(), parse_query(_respelt(text, domain), domain)) for text in expressions]
        questions = questions or _default_questions(release)
        for title, query in questions:
            with naming(f"In {show(title)}" if expressions else title):
                _rehearse(query, grid_for(release, query), getattr(loaded, "draws", draws))
        with _as_options(options["mechanism"] is not None):
            saved = isinstance(loaded, Posterior)
            posterior = loaded if saved else fit(release, prior=prior, draws=draws, seed=seed)
        # The fit's warnings have been shown already.
        click.echo(posterior if saved else str(posterior).partition("\n  Warning: ")[0], err=True)
        replies = []
        for number, (title, query) in enumerate(questions, 1):
            answer = posterior.ask(query, about=about)
            heading = title + " in the population" * (about == "population")
            replies.append(Reply.of(heading, answer, mass, domain, groups=not expressions))
            for note in answer.notes:
                click.echo(f"Note on {heading}: {note}", err=True)
            if plot:
                _draw(answer, mass, plot.with_stem(f"{plot.stem}-{number}") if len(questions) > 1 else plot)
        text = write(replies, bool(expressions))
        if output:
            write_file(output, text.encode())
        else:
            # A table is for the terminal, whatever that can show. The others are always UTF-8.
            encoding = (sys.stdout.encoding if write is FORMATS["table"] else None) or "utf-8"
            click.echo(text.encode(encoding, "backslashreplace"), nl=False)
        if synthetic:
            write_file(synthetic, csv_text(posterior.synthetic()).encode())
        if save:
            posterior.save(save)


def release_in(loaded: object, path: Path) -> Release:
    if isinstance(loaded, Release):
        return loaded
    if not isinstance(loaded, Posterior):
        raise InputError(f"{path} holds a regression, not counts. Open it in Python, with bayesdp.load.")
    source = click.get_current_context().get_parameter_source
    for name in ("prior", "draws", "seed"):
        if source(name) is click.core.ParameterSource.COMMANDLINE:
            raise click.UsageError(f"--{name} does not apply: {path} is fitted already. Leave it out.")
    return loaded.release


@contextmanager
def _as_options(is_table: bool) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(in_options(str(error)) if is_table else str(error)) from None


def write_file(path: Path, data: bytes) -> None:
    with naming(f"Cannot write {path}"):
        replace_file(path, data)
    click.echo(f"Wrote {path}", err=True)


def _draw(answer: Answer, mass: float, path: Path) -> None:
    from matplotlib import pyplot

    pyplot.switch_backend("agg")  # there may be no screen
    figure, picture = answer.plot(mass=mass).figure, io.BytesIO()
    figure.savefig(picture, format=path.suffix[1:].lower(), dpi=150)
    pyplot.close(figure)
    write_file(path, picture.getvalue())


def _respelt(text: str, domain: Domain) -> str:
    """A table's headings are read in lower case, but a question may spell them as the file does."""

    def respell(found: re.Match[str]) -> str:
        name = found[2] or found[3] or ""
        lowered = column_name(name)
        return f'col("{lowered}")' if name not in domain and lowered in domain else found[0]

    return re.sub(r"""col\((["'])(.*?)\1\)|"[^"]*"|'[^']*'|\b(\w+)\b(?!\s*\()""", respell, text)


def _default_questions(release: Release) -> list[tuple[str, Query]]:
    if prefixes.suits(release):
        return [("Total", Count())]
    if not is_listed(release):
        raise InputError(
            "The domain has too many cells to print each one. Name what you want: "
            f'--ask "histogram({", ".join(release.domain.names[:2])})", say.'
        )
    keys = (col(name).cut(axis.edges) if axis.edges else name for name, axis in release.grid.axes.items())
    return [("Each cell", Histogram(*keys))]


def _rehearse(query: Query, grid: Grid, draws: int) -> None:
    """Ask it of one made-up table, so that a mistake shows before the fit and not after."""
    grid.check_resolves(query)
    table = query.evaluate(ListedCounts(grid, grid.possible[None].astype(np.int64)))
    try:
        check_answer_size(draws, table.values.size)
    except TooLargeError as error:
        raise TooLargeError(str(error).replace("draws=", "--draws ")) from None
