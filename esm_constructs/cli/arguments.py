"""The command's flags, and its help."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path


def parser() -> ArgumentParser:
    top = ArgumentParser(
        prog="esm",
        description="Check and locally run AWS Lambda event source mappings.",
        allow_abbrev=False,
    )
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, declare in {"run": _run}.items():
        about = declare.__doc__
        declare(commands.add_parser(name, help=about, description=about, allow_abbrev=False))
    return top


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise ArgumentTypeError(f"{text!r} needs a name, then =, then a value")
    return name, value


def _pairs(command: ArgumentParser, flag: str, form: str, about: str) -> None:
    command.add_argument(flag, type=_pair, action="append", default=[], metavar=form, help=about)


def _parameters(command: ArgumentParser) -> None:
    _pairs(command, "--parameter", "NAME=VALUE", "a template parameter or an import; repeatable")


def _format(command: ArgumentParser, *others: str) -> None:
    command.add_argument("--format", choices=("text", *others), default="text")


def _run(command: ArgumentParser) -> None:
    """Send records through an app's mappings on a virtual clock, and show what happens."""
    command.add_argument(
        "app",
        nargs="?",
        type=Path,
        default=Path(),
        metavar="APP",
        help="a CDK app's folder, a cloud assembly or a template (default: this folder)",
    )
    _pairs(
        command,
        "--send",
        "NAME=FILE",
        "send each value of a JSON Lines file or a JSON array (- is standard input); repeatable",
    )
    command.add_argument(
        "--group-by",
        metavar="FIELD",
        help="the field of each body that names its FIFO message group",
    )
    command.add_argument(
        "--group-id", metavar="ID", help="one FIFO message group for every message"
    )
    command.add_argument(
        "--deduplicate-by",
        metavar="FIELD",
        help="the field that is its FIFO deduplication id (default: the body, if the queue "
        "deduplicates by content; otherwise no message is a duplicate)",
    )
    _pairs(command, "--duration", "FUNCTION=SECONDS", "virtual time that each call takes")
    command.add_argument(
        "--for",
        dest="seconds",
        type=float,
        metavar="SECONDS",
        help="run this long (default: until nothing is left to do)",
    )
    _parameters(command)
    command.add_argument("--seed", type=int, default=0, help="decides ids and interleavings")
    command.add_argument("--logs", action="store_true", help="show what the handlers print")
    _format(command, "json")
