"""The `minigraph` command. It only reads arguments and prints: the library does the work.

Each subcommand is a module of this package with `add_arguments(parser)` and `run(options)`, which
may return an exit status. Only the one that was asked for is imported.
"""

import argparse
import importlib
import io
import os
import sys
import warnings
from collections.abc import Sequence

import minigraph as mg

COMMANDS = {
    "demo": "train on a bundled data set",
    "fit": "fit a model to a table",
    "predict": "print a saved model's prediction for each row",
    "run": "run a TensorFlow 1 program on minigraph, unchanged",
}


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parse(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A column's name that the terminal cannot show is no reason to lose the result.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell(f"warning: {message}")
            status: int = options.run(options) or 0
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. This keeps Python's last flush quiet.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        tell(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
        return 1
    except (mg.MinigraphError, MemoryError) as error:
        tell(f"error: {str(error) or 'There is not enough memory.'}")
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("minigraph", description="Fit lines and curves to tables.")
    parser.add_argument("--version", action="version", version=f"minigraph {mg.__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="{" + ",".join(COMMANDS) + "}")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if name in arguments[:1]:
            command = importlib.import_module(f".{name}", __name__)
            command.add_arguments(subparser)
            subparser.set_defaults(run=command.run)
    # All that follows `run` is Python's to read, and argparse would refuse `-u` or `-m`.
    if list(arguments[:1]) == ["run"] and list(arguments[1:2]) not in ([], ["-h"], ["--help"]):
        return argparse.Namespace(run=command.run, words=arguments[1:])
    return parser.parse_args(arguments)


def tell(message: str) -> None:
    print("minigraph:", message, file=sys.stderr)
