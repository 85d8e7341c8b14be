"""The public surface, a line for each thing that a user's program may rely on.

`python -m tests.support.surface` prints today's.
"""

import inspect
import sys
from tempfile import TemporaryDirectory

from typer.main import get_command

from api.service.app import create_app
from db import Database
from search_spaces import KERNELS, SOCS
from search_spaces.problem import FIELDS
from tests.support.processes import ROOT
from tilewright.cli import build_app


def _commands(command, path):
    yield f"command {path}"
    for parameter in command.params:
        names = parameter.opts if parameter.param_type_name == "option" else ["ARGUMENT"]
        yield from (f"command {path} {name}" for name in names)
    for name, member in getattr(command, "commands", {}).items():
        yield from _commands(member, f"{path} {name}")


def _routes():
    with TemporaryDirectory() as folder, Database(f"{folder}/empty.db") as db:
        description = create_app(db, "token").openapi()
    for path, methods in description["paths"].items():
        for method, operation in methods.items():
            yield f"route {method.upper()} {path}"
            yield from (
                f"route {method.upper()} {path} {each['name']}" for each in operation.get("parameters", ())
            )
    for name, schema in description["components"]["schemas"].items():
        yield from (f"body {name} {field}" for field in schema.get("properties", ()))


def _python(name, thing):
    yield f"python {name}"
    if inspect.isfunction(thing) or (inspect.isclass(thing) and not issubclass(thing, Exception)):
        for place, parameter in enumerate(inspect.signature(thing).parameters.values()):
            position = place if parameter.kind is parameter.POSITIONAL_OR_KEYWORD else "keyword"
            yield f"python {name}({position}: {parameter.name})"
    if inspect.isclass(thing):
        for member, value in vars(thing).items():
            if not member.startswith("_"):
                yield from _python(f"{name}.{member}", value)


def surface():
    import tilewright_client

    return {
        *_commands(get_command(build_app()), "tilewright"),
        *_routes(),
        *(
            line
            for name in tilewright_client.__all__
            for line in _python(name, getattr(tilewright_client, name))
        ),
        *(f"field {name}" for name in FIELDS),
        *(f"kernel {name} {knob}" for name, kernel in KERNELS.items() for knob in kernel.knob_names),
        *(f"soc {name}" for name in SOCS),
    }


if __name__ == "__main__":
    sys.path.append(str(ROOT / "clients" / "python"))
    print(*sorted(surface()), sep="\n")
