"""pe export"""

from pathlib import Path

import click

from pe_cli.commands.common import PATH, overwrite_option, prepare_output
from pe_cli.store.folder import FILES


@click.command()
@click.argument("folder", type=PATH, metavar="DIR")
@click.option("--out", type=PATH, required=True, metavar="FILE.onnx", help="The graph to write.")
@overwrite_option
def export(folder: Path, out: Path, overwrite: bool) -> None:
    """Write the policy that pe improve found as an ONNX graph.

    It runs in ONNX Runtime with nothing of pe, and works as a --policy. Its metadata has the names
    and labels of its columns and actions.

    \b
    Example:
      pe export runs/better --out policy.onnx
    """
    from pe_cli.api.export import graph_of
    from pe_cli.api.result import load
    from pe_cli.system.files import atomic_path

    graph = graph_of(load(folder), out)
    prepare_output(out, overwrite, [folder / name for name in FILES])
    with atomic_path(out) as scratch:
        scratch.write_bytes(graph)
    click.echo(out)
