"""Writes reference.md from the package's docstrings and the commands' help.

python docs/write_reference.py
"""

import inspect
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import click

import boundpack
from boundpack import cli

PAGE = Path(__file__).with_name("reference.md")
MODULES = ("", ".hdf5", ".gpu", ".tensor", ".image", ".tiny", ".wire", ".depth", ".ir")
HEAD = """# Reference

Every public name and command. The [other pages](../README.md#documentation) explain how they
work together, and [one](c.md) covers C.
`python docs/write_reference.py` writes this page from the docstrings.
"""


def signature(function: Any) -> str:
    found = inspect.signature(function)
    bare = [
        it.replace(annotation=it.empty) for it in found.parameters.values() if it.name != "self"
    ]
    return str(found.replace(parameters=bare, return_annotation=found.empty))


def prose(thing: Any) -> str:
    """A docstring's list of arguments becomes one in Markdown."""
    own = vars(thing).get("__doc__") if inspect.isclass(thing) else thing.__doc__
    if not own or own.startswith(f"{getattr(thing, '__name__', '')}("):  # a dataclass's signature
        return ""
    text = re.sub(r"^Args:$", "", inspect.cleandoc(own), flags=re.MULTILINE)
    text = re.sub(r"^    (\w+):", r"- `\1`:", text, flags=re.MULTILINE)
    return re.sub(r"\n{3,}", "\n\n", re.sub(r"^ {8}", "  ", text, flags=re.MULTILINE))


def members(kind: type) -> Iterator[str]:
    own = [it for it in reversed(kind.__mro__) if it.__module__.startswith("boundpack")]
    fields = [name for it in own for name in inspect.get_annotations(it) if name[0] != "_"]
    if fields:
        yield "Fields: " + ", ".join(f"`{it}`" for it in fields) + "."
    rows = []
    for name in {name: None for it in own for name in vars(it) if name[0] != "_"}:
        member = getattr(kind, name)
        is_property = isinstance(member, property) or hasattr(member, "attrname")
        if is_property or inspect.isfunction(getattr(member, "__func__", member)):
            said = " ".join(prose(member).split())
            rows.append(
                f"- `{name}{'' if is_property else signature(member)}`" + f": {said}" * bool(said)
            )
    yield "\n".join(rows)


def python_names() -> Iterator[str]:
    seen: dict[int, str] = {}
    for module in (import_module(f"boundpack{it}") for it in MODULES):
        yield from (f"## `{module.__name__}`", prose(module))
        for name in [*module.__all__, *["NumcodecsCodec", "ZarrCodec"] * (module is boundpack)]:
            thing = getattr(module, name)
            if not callable(thing) or seen.setdefault(id(thing), name) is not name:
                continue
            yield f"### `{module.__name__}.{name}`"
            if not inspect.isclass(thing):
                yield f"```\n{name}{signature(thing)}\n```"
            yield prose(thing)
            yield from members(thing) if inspect.isclass(thing) else ()


def commands(command: click.Command, path: str) -> Iterator[str]:
    if isinstance(command, click.Group):
        for name, inner in command.commands.items():
            yield from commands(inner, f"{path} {name}")
    else:
        context = click.Context(
            command,
            info_name=path,
            terminal_width=100,
            max_content_width=100,
            help_option_names=["-h", "--help"],
        )
        yield from (f"### `{path}`", f"```\n{command.get_help(context)}\n```")


def page() -> str:
    pieces = [HEAD.strip(), "## Commands", *commands(cli.command, "boundpack"), *python_names()]
    return "\n\n".join(filter(None, pieces)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
