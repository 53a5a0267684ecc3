"""`workbench connect`"""

import click

from workbench.cli.options import device_options
from workbench.session import Session


@click.command()
@click.argument("address", metavar="HOST:PORT")
@click.option("--pair", "code", metavar="CODE", help="Pair first-time, with the code that the device shows.")
@device_options
def connect(session: Session, address: str, code: str | None) -> None:
    """Connect or pair with a device over Wi-Fi.

    On the device, open Developer options, then Wireless debugging. Pair once, at the address beside the
    pairing code; then connect to the address on the main page.
    """
    click.echo(session.hub.connect(address, code))
