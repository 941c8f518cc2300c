"""The command that writes a transform for other runtimes."""

import click

from zeromean.cli.shared import plugins_option
from zeromean.cli.terminal import say


@click.command()
@click.argument("build")
@click.option("--to", "target", required=True, type=click.Choice(["torchvision", "huggingface", "onnx"]))
@click.option("--out", required=True, metavar="PATH", help="A file, or the folder to put it in.")
@plugins_option
def export(build: str, target: str, out: str, plugins: str | None) -> None:
    """Write a build's transform for another runtime, and say how the two differ."""
    from zeromean.export.files import save
    from zeromean.serve.transform import Transform
    from zeromean.system import storage

    location, notes = save(Transform.load(build, plugins), target, out)
    say("\n".join([f"Wrote {storage.shown(location)}", *(f"  {note}" for note in notes)]))
