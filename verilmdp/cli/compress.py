"""`verilmdp compress`."""

from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Annotated

import typer

import verilmdp
from verilmdp.cli import inputs, options
from verilmdp.cli.output import bracket, model_line, print_json, print_lines, written
from verilmdp.io.outputs import Kind


@options.reads_models
def compress(
    model_file: options.ModelFile,
    nodes: Annotated[int, typer.Option(metavar="N", help="The most nodes that it may have.")],
    policy_file: inputs.OptionalPolicy = None,
    out: Annotated[Path | None, options.output("json", "Write its certificate.")] = None,
    table: Annotated[Path | None, options.output("csv", "Write it as a table.")] = None,
    dot: Annotated[Path | None, options.output("dot", "Write it for Graphviz.")] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Plot value against size: PNG, SVG or PDF.")
    ] = None,
    gap: options.Gap = None,
    reading: options.Reading = options.AS_SAVED,
    time_limit: options.TimeLimit = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Find a policy with few nodes, and prove how little it gives up.

    It starts from POLICY, or from the best that `solve` finds.
    """
    started = perf_counter()
    model, policy = inputs.model_and_any_policy(model_file, policy_file, reading)
    outputs = {
        "--out": (out, Kind.PLAN),
        "--table": (table, Kind.POLICY_TABLE),
        "--dot": (dot, Kind.GRAPH),
        "--plot": (plot, Kind.IMAGE),
    }
    options.require_outputs(outputs, model.sources)
    if plot is not None:
        from verilmdp.reporting import canvas

        canvas.image_kind(plot)
    seconds = options.time_left(time_limit, started)
    small = verilmdp.compress(model, nodes, policy, gap=gap, time_limit=seconds, seed=seed, out=out)
    if table is not None:
        verilmdp.write_policy_table(small.policy, table)
    if dot is not None:
        verilmdp.write_policy_dot(small.policy, dot)
    if plot is not None:
        canvas.save(partial(verilmdp.plot_value_against_size, small), plot)
    if as_json:
        print_json(
            {
                "nodes": len(small.policy),
                **{key: getattr(small, key) for key in ("lower", "upper", "loss", "cost")},
                "assurance": "checked",
                "original": {"nodes": small.original_nodes, "value": small.original.value},
                "curve": [{"nodes": size, "value": value} for size, value in small.curve.items()],
                "stopped_by": small.stopped_by,
                "criterion": model.criterion.as_json(),
            }
        )
        return
    stopped = f" (stopped by {small.stopped_by})" * bool(small.stopped_by)
    promise = (
        "giving at most the upper" if model.criterion.minimize else "earning at least the lower"
    )
    sizes = [size for size in small.curve if size <= 2 * nodes]
    points = (f"{size}: {small.curve[size]:.5g}" for size in sizes[:: len(sizes) // 7 + 1])
    print_lines(
        [
            model_line(model),
            ("Original", f"{small.original_nodes:,} nodes, earning {small.original.value:.7g}"),
            ("Policy", f"{len(small.policy):,} nodes{stopped}, {promise} bound"),
            ("Optimum", f"{bracket(small.lower, small.upper)}, checked"),
            ("By size", ", ".join(points) + " (not checked)"),
            *written(out, table, dot, plot),
        ]
    )
