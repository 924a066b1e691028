"""`boundpack advise`."""

from typing import Any

import click

from ..array.dtypes import Number
from ..array.encode.options import EFFORTS
from ..datasets import advise as estimating
from ..datasets.bounds import passed_by
from ..datasets.inputs import load
from ..datasets.ranges import FEWEST_BOUNDS
from ..datasets.runners import open_runner
from ..formats import references
from ..formats.files import Files
from . import arguments
from .messages import one_line
from .tables import print_json, print_table


@click.command(short_help="Estimate size against bound.")
@click.argument("sources", metavar="IN...", nargs=-1, required=True)
@arguments.input_options
@click.option("--keep", type=arguments.number, multiple=True, help="As for compress.")
@click.option("--effort", type=click.Choice(list(EFFORTS)), default="default")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@arguments.threads_option
def advise(
    sources: tuple[str, ...],
    keep: tuple[Number, ...],
    effort: str,
    as_json: bool,
    threads: int | None,
    **options: Any,
) -> None:
    """Compresses a sample of each data variable at several bounds, and prints the sizes to expect.

    It cannot know what error your work can bear.
    """
    choice, report = arguments.take_choice(options), {}
    with Files() as files, open_runner(files, threads) as run:
        dataset, _ = load(sources, files, choice)
        named = [path for name in choice.variables for path in dataset.matching(name)]
        names = [
            name for name in named or references.choices(dataset) if dataset.variables[name].numeric
        ]
        if not names:
            raise ValueError("the input has no variable that holds numbers")
        passed = passed_by(dataset)
        for name in names:
            units = str(dataset.variables[name].attrs.get("units", ""))
            advice = estimating.advise(dataset.variables[name], keep, effort, files, run)
            estimates = [
                it._asdict() | {"ratio": advice.raw_nbytes / it.nbytes} for it in advice.estimates
            ]
            report[name] = advice._asdict() | {
                "units": units,
                "passed_by": passed.get(name),
                "estimates": estimates,
            }
            if not as_json:
                click.echo("\n" * (name != names[0]), nl=False)
                _print(name, units, advice, passed.get(name))
    if as_json:
        print_json({"variables": report})


def _print(name: str, units: str, advice: estimating.Advice, passed: str | None) -> None:
    low, high = advice.lowest, advice.highest
    values, width = "no values", 0.0
    if low is not None and high is not None:
        values, width = f"values from {low:.6g} to {high:.6g} {units}".rstrip(), high - low
    click.echo(
        one_line(f"{name}: {advice.raw_nbytes:,} bytes, {values}, {advice.sampled:.1%} sampled")
    )
    print_table(
        ("--abs-error", "of the range", "RMSE", "bytes", "ratio"),
        [
            (
                error or "lossless",
                f"{error / width:.1e}" if error else None,
                rmse,
                size,
                advice.raw_nbytes / size,
            )
            for error, size, rmse in advice.estimates
        ],
    )
    if passed:
        click.echo(one_line(f"It stays exact ({passed}) unless named: --abs-error {name}=X"))
    elif width:
        click.echo(f"A plain --abs-error over about {width / FEWEST_BOUNDS:.2g} passes it by.")
