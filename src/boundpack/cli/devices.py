"""`boundpack devices`."""

import click

from .arguments import json_option
from .messages import one_line
from .tables import print_json


@click.command(short_help="List the devices that can be used.")
@json_option
def devices(as_json: bool) -> None:
    """Lists what --device can take, and says why a back end does not work."""
    # Other commands need not wait for the GPU code to load.
    from ..gpu import catalogue

    if as_json:
        print_json({"devices": [it._asdict() for it in catalogue.devices()]})
        return
    for name, works, description in catalogue.devices():
        click.echo(f"{name:8} {'works' if works else 'unavailable':12} {one_line(description)}")
