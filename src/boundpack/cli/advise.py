"""`boundpack advise`."""

import textwrap
from collections import Counter
from typing import Any

import click

from .._util.atomic import atomic_file
from .._util.dtypes import Number
from .._util.progress import Progress
from ..advice import wording
from ..advice.advise import Advice
from ..advice.advise import advise as work_out
from ..advice.estimates import Estimate
from ..advice.quantities import Quantity
from ..advice.trials import Trials
from ..array.options import EFFORTS
from ..datasets.outputs import check_output, exists
from ..datasets.ranges import MIN_BOUNDS
from ..remote import shown
from . import arguments
from .messages import one_line, progress_line
from .narrow import print_narrow
from .tables import bound_text, print_json, print_table


@click.command(short_help="Estimate size against bound, and write a recipe.")
@click.argument("sources", metavar="SRC...", nargs=-1, required=True)
@click.option("--write-recipe", "recipe", metavar="FILE", help="Write bounds for archive as TOML.")
@click.option(
    "--max-bytes", "quota", type=arguments.size, help="A quota for the whole archive, such as 2TB."
)
@arguments.input_options
@click.option("--keep", type=arguments.number, multiple=True, help="As for compress.")
@click.option("--effort", type=click.Choice(list(EFFORTS)), default="default")
@arguments.json_option
@click.option("-f", "--force", "--overwrite", "force", is_flag=True, help="Overwrite the recipe.")
@arguments.threads_option
def advise(
    sources: tuple[str, ...],
    recipe: str | None,
    quota: int | None,
    keep: tuple[Number, ...],
    effort: str,
    as_json: bool,
    force: bool,
    threads: int | None,
    **options: Any,
) -> None:
    """Compresses samples of each data variable at several bounds, and prints the sizes to expect.

    SRC is a file, several, or a tree of any size. With --max-bytes, it finds the finest bounds
    with which the archive fits. Variables that -v or --exclude leave out get no bound.

    It cannot know what error your work can bear.
    """
    choice = arguments.take_choice(options)
    if recipe is not None:
        check_output(sources, recipe, force)
        if not recipe.lower().endswith(".toml") and exists(recipe):
            raise ValueError(f"{recipe} may be data, so it is kept: end the recipe in .toml")
    with progress_line("sampling", as_json) as show:
        how = keep, effort, quota, recipe is not None, threads, Progress(show)
        advice = work_out(sources, choice, *how)
    if recipe is not None:
        with atomic_file(recipe, overwrite=force) as file:
            file.write(wording.recipe_text(advice).encode())
    if as_json:
        print_json(_as_json(advice, recipe))
        return
    if recipe is None and quota is None:
        for label, quantity, trials in zip(_labels(advice), advice.quantities, advice.trials):
            _print_trials(label, quantity, trials)
    else:
        _print_plan(advice)
    _print_totals(advice)
    if recipe is not None:
        click.echo(one_line(f"Wrote {recipe}. Check its bounds before you delete any original."))


def _labels(advice: Advice) -> list[str]:
    """The largest quantity of a name has just that name."""
    seen, labels = Counter[str](), []
    for it in advice.quantities:
        seen[it.name] += 1
        where = ", ".join(it.files) or it.passed
        labels.append(f"{it.name} ({where})" if seen[it.name] > 1 else it.name)
    return labels


def _as_json(advice: Advice, recipe: str | None) -> dict[str, Any]:
    plan, variables = advice.plan, {}
    chosen = dict(zip(map(id, plan.quantities), zip(plan.bounds, wording.expected_sizes(advice))))
    for label, it, trials in zip(_labels(advice), advice.quantities, advice.trials):
        lowest, highest = it.ends or (None, None)
        bound, nbytes = chosen.get(id(it), (None, None))
        absolute, relative = (
            [
                {key: bound.value, "nbytes": size, "rmse": rmse, "ratio": it.nbytes / max(size, 1)}
                for bound, size, rmse in rows
            ]
            for key, rows in (("abs_error", trials.absolute), ("pointwise_error", trials.relative))
        )
        variables[label] = {
            "name": it.name,
            "files": it.files,
            "raw_nbytes": it.nbytes,
            "sampled": trials.sampled,
            "lowest": lowest,
            "highest": highest,
            "units": it.units,
            "passed_by": it.passed,
            "estimates": absolute,
            "pointwise_estimates": relative,
            "suits": it.mode if bound else None,
            "why": it.why if bound else None,
            "mode": bound.mode if bound else "lossless",
            "bound": bound.value if bound else 0.0,
            "nbytes": None if nbytes is None else round(nbytes),
        }

    def total(estimate: Estimate | None) -> int | None:
        return round(estimate.nbytes) if estimate else None

    return {
        "variables": variables,
        "files": advice.census.files,
        "source_nbytes": advice.census.nbytes,
        "lossless_nbytes": total(advice.lossless),
        "expected_nbytes": total(advice.estimate),
        "standard_error": round(advice.estimate.deviation) if advice.estimate else None,
        "max_bytes": advice.quota,
        "recipe": recipe and shown(recipe),
    }


def _say(text: str) -> None:
    click.echo(textwrap.fill(one_line(text), 100, break_on_hyphens=False))


def _print_trials(label: str, quantity: Quantity, trials: Trials) -> None:
    raw, width, name = quantity.nbytes, quantity.width, quantity.name
    values = wording.values_text(quantity)
    click.echo(one_line(f"{label}: {raw:,} bytes, {values}, {trials.sampled:.1%} sampled"))
    rows: list[tuple[Any, ...]] = []
    for (mode, error, *_), size, rmse in (
        *trials.absolute[:-1],
        *trials.relative,
        *trials.absolute[-1:],
    ):
        share = f"{error / width:.1e}" if mode == "abs_error" else None
        flag = f"--{mode.replace('_', '-')} {error:g}" if error else "lossless"
        rows.append((flag, share, rmse, size, raw / max(size, 1)))
    print_table(("bound", "of the range", "RMSE", "bytes", "ratio"), rows)
    if passed := quantity.passed:
        click.echo(one_line(f"It stays exact ({passed}) unless named: --abs-error {name}=X"))
    elif width:
        _say(wording.suits_text(quantity))
        click.echo(f"A plain --abs-error over about {width / MIN_BOUNDS:.2g} passes it by.")
    click.echo()


def _print_plan(advice: Advice) -> None:
    plan, labels = advice.plan, dict(zip(map(id, advice.quantities), _labels(advice)))
    rows = [
        (
            labels[id(it)],
            it.units[:20] or None,
            bound_text(bound.mode, bound.value),
            it.nbytes,
            round(size),
        )
        for it, bound, size in zip(plan.quantities, plan.bounds, wording.expected_sizes(advice))
    ]
    if rows:
        print_narrow(("variable", "units", "bound", "bytes", "expected"), rows)
        click.echo()


def _print_totals(advice: Advice) -> None:
    _say(wording.bounds_text(advice))
    click.echo(f"now:            {wording.source_text(advice)}")
    if advice.lossless:
        click.echo(f"with no loss:   {wording.total_text(advice, advice.lossless)}")
    if advice.estimate:
        click.echo(f"at such bounds: {wording.total_text(advice, advice.estimate)}")
