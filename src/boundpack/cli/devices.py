"""`boundpack devices`."""

import click

from .messages import one_line


@click.command(short_help="List the devices that can decode.")
def devices() -> None:
    """Lists what --device can take, and says why a back end does not work."""
    # Other commands need not wait for the GPU code to load.
    from ..gpu import catalogue

    for name, works, description in catalogue.devices():
        click.echo(f"{name:8} {'works' if works else 'unavailable':12} {one_line(description)}")
