"""`bayesdp demo`: a real release's raw figures, beside the answers."""

from importlib import resources

import click

from bayesdp.cli.terminal import figure, interval_text, plain_messages, table_text
from bayesdp.inference.fitting import fit
from bayesdp.io.expressions import parse_query
from bayesdp.io.loading import load

_INTRODUCTION = """\
Doctor visits in the RAND Health Insurance Experiment, released with OpenDP at epsilon = 1 for each person.
Three things were published, each with its own noise: a table of person-years by health, plan and whether
a doctor was seen; the number in each state of health; and the total.
"""
_POOR = 'health == "poor"'
_UNSEEN = f"{_POOR} and not saw_doctor"


@click.command("demo")
def demo_command() -> None:
    """Fit a small real release, and compare it with the answers."""
    with (
        plain_messages(),
        resources.as_file(resources.files("bayesdp") / "data" / "rand_health.json") as path,
    ):
        release = load(path)
        posterior = fit(release, seed=1)
        click.echo(f"{posterior}\n", err=True)
        table, by_health, total = (observation.result for observation in release.observations)
        health, plans, _ = release.grid.labels
        poor = table[health.get_loc("poor")]
        unseen = poor[:, 0]
        share = f"count({_UNSEEN}) / count({_POOR})"
        rows = [
            *(
                (
                    f"Poor health, saw no doctor, {plan} plan",
                    f"{raw:.0f}",
                    f'count({_UNSEEN} and plan == "{plan}")',
                )
                for plan, raw in zip(plans, unseen, strict=True)
            ),
            ("Poor health: sum of the table's cells", f"{poor.sum():.0f}", f"count({_POOR})"),
            ("Poor health: as published", f"{by_health[health.get_loc('poor')]:.0f}", f"count({_POOR})"),
            ("Everyone: sum of the table's cells", f"{table.sum():.0f}", "count()"),
            ("Everyone: as published", f"{total:.0f}", "count()"),
            ("Share in poor health who saw no doctor", "never released", share),
        ]
        titles, raws, expressions = zip(*rows, strict=True)
        answers = [posterior.ask(parse_query(text)) for text in expressions]
        figures = {
            "raw": raws,
            "answer": [figure(answer.mean, answer.sd) for answer in answers],
            "90% interval": [interval_text(*answer.interval(0.9), answer.sd) for answer in answers],
        }
        click.echo(_INTRODUCTION)
        click.echo(table_text({"Person-years": titles}, figures))
        click.echo(
            "\nThe raw figures go below zero and do not add up. The answers are never negative, and agree.\n"
            f'Ask your own question:\n\n  bayesdp fit "{path}" --ask "histogram(plan, where=saw_doctor)"'
        )
        for title, answer in zip(titles, answers, strict=True):
            for note in answer.notes:
                click.echo(f"Note on {title}: {note}", err=True)
