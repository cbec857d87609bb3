"""The `verilmdp` command: its subcommands, notices and exit status."""

import gc
import io
import logging
import signal
import sys
from typing import Annotated

import typer

import verilmdp
from verilmdp.cli.advise import advise
from verilmdp.cli.check import check
from verilmdp.cli.claims import claims
from verilmdp.cli.compare import compare
from verilmdp.cli.compress import compress
from verilmdp.cli.convert import convert
from verilmdp.cli.evaluate import evaluate
from verilmdp.cli.fit import fit
from verilmdp.cli.inspect import inspect
from verilmdp.cli.learn import learn
from verilmdp.cli.learn_em2 import em2
from verilmdp.cli.learn_omle import omle
from verilmdp.cli.make import make
from verilmdp.cli.match import match
from verilmdp.cli.moments import moments
from verilmdp.cli.output import Notices, naming_inputs, tell_error
from verilmdp.cli.report import report
from verilmdp.cli.sat import sat
from verilmdp.cli.simulate import simulate
from verilmdp.cli.solve import solve
from verilmdp.cli.sweep import sweep
from verilmdp.model.errors import CertificateError, InputError, UndecidedError

# Plain help, because loading Rich would double the time that --help takes.
app = typer.Typer(
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    solve,
    check,
    evaluate,
    advise,
    compress,
    report,
    convert,
    inspect,
    compare,
    sat,
    claims,
    moments,
    match,
    simulate,
    fit,
    sweep,
):
    app.command()(command)
app.add_typer(make, name="make")
learn.command()(em2)
learn.command()(omle)
app.add_typer(learn, name="learn")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"verilmdp {verilmdp.__version__}")
        raise typer.Exit


@app.callback()
def _verilmdp(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Plans for latent MDPs, with bounds that a small checker proves."""
    context.with_resource(naming_inputs())


def main() -> None:
    notices = logging.StreamHandler()
    notices.setFormatter(Notices())
    logging.basicConfig(handlers=[notices])
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Then a search answers it as it does Ctrl-C, with what it has found.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Start-up makes many objects and little garbage; collecting it less often saves 0.1 s.
    gc.set_threshold(200_000)
    try:
        try:
            app(prog_name="verilmdp")
        finally:
            # While a full disk can still be reported.
            print(end="", flush=True)
    except InputError as error:
        _fail(str(error), 2)
    except CertificateError as error:
        _fail(f"a check failed: {error}", 1)
    except UndecidedError as error:
        _fail(str(error), 3)
    except OSError as error:
        # Or Python would try to flush it again on exit.
        sys.stdout = io.StringIO()
        _fail(f"{error.filename}: " * bool(error.filename) + f"{error.strerror or error}", 2)
    except MemoryError:
        _fail("the machine ran out of memory; try a lower --memory-limit or a smaller model", 3)
    finally:
        gc.freeze()


def _fail(message: str, status: int) -> None:
    tell_error(message)
    sys.exit(status)
