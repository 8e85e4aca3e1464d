"""The public surface, a line for each thing. `python -m tests.release.surface` prints it."""

import inspect
import re
from importlib import import_module
from pathlib import Path
from typing import Literal, get_args, get_origin

import click
from pydantic import BaseModel, RootModel

from authz_server import errors, integrations
from authz_server.config import Config
from sayso import django as django_app
from sayso.adapters.bridge import tool_list
from sayso.django import loading
from sayso.formats import documents
from sayso.formats.problems import CATALOGUE
from sayso.gateway.config import Config as GatewayConfig
from sayso_cli.main import main
from sayso_cli.testing.system import Approver, System
from tests.release import typescript_surface

ROOT = Path(__file__).parents[2]
ADAPTERS = ("langgraph", "mcp", "openai_agents", "pydantic_ai")
LIBRARIES = ("sayso", "sayso.agent", "sayso.guard", "sayso.guard.flask")
MODULES = (*LIBRARIES, *(f"sayso.adapters.{it}" for it in ADAPTERS))
SPEAK_ON_THE_WIRE = ("sayso/formats", "sayso/agent", "sayso/guard/transports", "authz_server/oauth")


def lines():
    yield from python()
    yield from django()
    yield from typescript_surface.lines()
    yield from commands(main, "sayso")
    yield from keys(Config, "sayso.toml ")
    yield from keys(GatewayConfig, "gateway.toml ")
    yield from (f"problem {name} {kind.status}" for name, kind in CATALOGUE.items())
    yield from (f"error {name} {status}" for name, status in errors.STATUS.items())
    source = "".join(each.read_text() for each in sorted(ROOT.glob("sayso*/**/*.py")))
    yield from sorted({f"variable {it}" for it in re.findall(r'"(SAYSO_[A-Z_]+)"', source)})
    yield from (f"pytest {it}" for it in re.findall(r'addini\(\s*"(\w+)"', source))
    yield from (f"event {it}" for it in (*integrations.NOTICES, *integrations.WEBHOOK_EVENTS))
    yield from mcp_tools()
    yield from on_the_wire()
    yield from typescript()


def python():
    for module in map(import_module, MODULES):
        for name in module.__all__:
            yield f"python {module.__name__}.{name}{_signature(getattr(module, name))}"
            yield from _members(f"{module.__name__}.{name}", getattr(module, name))
    yield from _members("fixture", System)
    yield from _members("approver", Approver)


def django():
    """Read names only, since the app's guard cannot be made without a project."""
    yield from (f"django sayso.django.{name}" for name in (*django_app.__all__, "urls"))
    yield "django setting SAYSO"
    yield from (f"  SAYSO {key}" for key in sorted(loading._KEYS))
    worker = ROOT / "sayso/django/management/commands/sayso_worker.py"
    yield f"django manage.py {worker.stem}"
    flags = re.findall(r'add_argument\("([\w-]+)"', worker.read_text())
    yield from (f"  {worker.stem} {flag}" for flag in flags)


def mcp_tools():
    """The bridge's own tools, and the arguments that are added to an API's."""
    for tool in (*tool_list._FOR_APPROVALS, tool_list._IN_OUTAGE):
        yield f"tool {tool.name}({', '.join(tool.input_schema['properties'])})"
    for name in (documents.REVISES, documents.REPEAT_AFTER, documents.JSON_ARGUMENTS):
        yield f"argument {name}"


def on_the_wire():
    """Our own claims, parameters and members of documents, which all begin with our name."""
    files = [file for folder in SPEAK_ON_THE_WIRE for file in (ROOT / folder).rglob("*.py")]
    found = re.findall(r'"((?:x-sayso-|sayso[_/])[a-z_]+)"', "".join(map(Path.read_text, files)))
    yield from (f"  wire {name}" for name in sorted(set(found)))


def typescript():
    for index in sorted(ROOT.glob("clients/typescript/src/*/index.ts")):
        source, module = index.read_text(), f"sayso/{index.parent.name}"
        listed = " ".join(re.findall(r"^export (?:type )?\{(.*?)\}", source, re.M | re.S))
        declared = re.findall(r"^export (?:async )?[a-z]+ (\w+)", source, re.M)
        names = {*re.findall(r"\w+", listed), *declared} - {"type"}
        yield f"typescript {module}"
        yield from (f"  {module} {name}" for name in sorted(names))


def _members(owner, kind):
    for name, member in inspect.getmembers(kind) if inspect.isclass(kind) else ():
        is_a_method = inspect.isfunction(member) or inspect.ismethod(member)
        if is_a_method and not name.startswith("_") and not hasattr(BaseModel, name):
            yield f"python {owner}.{name}{_signature(member)}"


def _signature(it):
    """Names, kinds and defaults. How a type is printed differs from one Python to the next."""
    if inspect.isclass(it) and not inspect.isfunction(it.__init__):
        return ""
    signature = inspect.signature(it)
    bare = [_bare(each) for each in signature.parameters.values() if each.name != "self"]
    shown = str(signature.replace(parameters=bare, return_annotation=signature.empty))
    return shown + (" async" if inspect.iscoroutinefunction(it) else "")


def _bare(parameter):
    is_a_function = inspect.isroutine(parameter.default)
    return parameter.replace(
        annotation=parameter.empty, default=... if is_a_function else parameter.default
    )


def commands(command, path):
    yield f"command {path}"
    for each in command.params:
        is_option = isinstance(each, click.Option)
        spelt = " ".join(each.opts) if is_option else each.name.upper()
        choices = "|".join(map(str, getattr(each.type, "choices", ())))
        yield f"  {path} {spelt} {choices}".rstrip() + (" (required)" if each.required else "")
    for name in command.list_commands(None) if isinstance(command, click.Group) else ():
        yield from commands(command.get_command(None, name), f"{path} {name}")


def keys(model, prefix, within=()):
    for name, field in model.model_fields.items():
        path = prefix.removesuffix(".")  # a root model's one field is no key of the file
        if not issubclass(model, RootModel):
            path = f"{prefix}{field.alias or name}"
            yield f"key {path}" + (" (required)" if field.is_required() else "")
        yield from (f"  {path} = {word}" for word in _words_in(field.annotation))
        for table in _tables_in(field.annotation):
            if table not in (*within, model):  # a display's members are displays
                yield from keys(table, f"{path}.", (*within, model))


def _words_in(annotation):
    """Yield the words among which a key's value is chosen."""
    for each in get_args(annotation):
        yield from [each] if get_origin(annotation) is Literal else _words_in(each)


def _tables_in(annotation):
    if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        yield annotation
    for each in get_args(annotation):
        yield from _tables_in(each)


if __name__ == "__main__":
    print(*lines(), sep="\n")
