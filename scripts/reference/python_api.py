"""docs/api.md, from the source as it is written: the public functions, and every type that they lead to."""

import ast
import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

import wavesmith
from reference.markdown import opening, table
from wavesmith.options import options_of

_INTRODUCTION = """\
The public functions, the models that `load` returns, and their results. [Python](python.md) shows them at work. Only
the functions and the two errors are imported from `wavesmith`: the other types are what you are handed.

`AnyPath` is a `str` or a `Path`. `Audio` is a path, a file's bytes, a file object or an array of samples: see
[Inputs](python.md#inputs). `SAMPLE_RATE` is 16,000. A type with keys is a dictionary. Rates and shares are fractions
from 0 to 1, times are seconds, and an interval is its two ends. The [glossary](glossary.md) explains the metrics."""
_SOURCE = Path(wavesmith.__file__).parents[1]
_API = "wavesmith.api"
_CUSTOM_MODEL = ("wavesmith.tasks.regressor.own_model", "CustomModel")  # `load` has no overload for a user's own task
_WIDTH = 110
_USUAL_MEANINGS = {
    "task": "The model's task.",
    "warnings": "Reasons to doubt the result, as sentences.",
    "problems": "The recordings that were left out, and why.",
    "recordings": "The number that were used.",
    "speakers": "The number in the data.",
    "groups": "The number of independent groups, on which the intervals rest.",
    "start": "Seconds from the start of the whole file.",
    "end": "Seconds from the start of the whole file.",
    "speaker": "A name from the gallery, or else speaker1, speaker2 and so on.",
    "label": "Its class.",
    "id": "The recording's path or name in the data.",
    "kind": "The fault in a word, such as broken, silent or missing.",
    "cause": "The fault in full.",
}
"""Of fields that many results have, and that say nothing of their own."""


class Class(NamedTuple):
    module: str
    node: ast.ClassDef


def page() -> str:
    definitions = [node for node in _module(_API).body if _is_public_function(node)]
    functions = {node.name: node for node in definitions if node.name in wavesmith.__all__}  # overloads come first
    public = [node for node in definitions if node.name in wavesmith.__all__]
    returned = [found for node in public for kind in _own_types(node) for found in _classes_in(_API, kind)]
    classes = _reachable([*returned, *_find(*_CUSTOM_MODEL)])
    errors = [found for name in wavesmith.__all__ for found in _find("wavesmith", name)]
    parts = [opening("Python reference", _INTRODUCTION), "## Functions\n"]
    parts += [f"### {name}\n\n{_function_text(_API, node, 'wavesmith.')}" for name, node in functions.items()]
    parts += ["## Models\n", *(_model_text(found) for found in classes if _is_model(found))]
    parts += ["## Results and options\n", *(_result_text(found) for found in classes if not _is_model(found))]
    parts += ["## Errors\n", *(f"### {found.node.name}\n\n{ast.get_docstring(found.node)}\n" for found in errors)]
    return "\n".join(parts)


@cache
def _module(name: str) -> ast.Module:
    path = _SOURCE / name.replace(".", "/")
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return ast.parse(file.read_text(encoding="utf-8"))


@cache
def _imports(module: str) -> dict[str, tuple[str, str]]:
    """For each imported name, its module and its name there."""
    ours = (node for node in ast.walk(_module(module)) if isinstance(node, ast.ImportFrom))
    return {
        alias.asname or alias.name: (node.module, alias.name)
        for node in ours
        if node.module.startswith("wavesmith.")
        for alias in node.names
    }


def _find(module: str, name: str) -> list[Class]:
    """The class of ours that a module knows by this name, if there is one."""
    for node in _module(module).body:
        if isinstance(node, ast.ClassDef) and node.name == name:
            return [Class(module, node)]
    return _find(*_imports(module)[name]) if name in _imports(module) else []


def _classes_in(module: str, annotation: ast.expr | None) -> list[Class]:
    if annotation is None:
        return []
    names = [node.id for node in ast.walk(ast.parse(_written(annotation))) if isinstance(node, ast.Name)]
    return [found for name in names for found in _find(module, name)]


def _written(annotation: ast.expr) -> str:
    """Without the quotes of forward references."""
    text = ast.unparse(annotation)
    return text.replace("'", '"') if "Literal" in text else text.replace("'", "")


def _lineage(found: Class) -> list[Class]:
    """The class after its bases."""
    bases = [base for node in found.node.bases for base in _classes_in(found.module, node)]
    return [*(ancestor for base in bases for ancestor in _lineage(base)), found]


def _is_public_function(node: ast.stmt) -> bool:
    return isinstance(node, ast.FunctionDef) and not node.name.startswith("_")


def _decorators(node: ast.FunctionDef) -> set[str]:
    return set(map(ast.unparse, node.decorator_list))


def _methods(found: Class) -> dict[str, tuple[str, ast.FunctionDef]]:
    nodes = [(owner.module, node) for owner in _lineage(found) for node in owner.node.body]
    public = [(module, node) for module, node in nodes if _is_public_function(node)]
    return {
        node.name: (module, node) for module, node in public if not _decorators(node) & {"classmethod", "staticmethod"}
    }


def _fields(found: Class) -> Iterator[tuple[str, str, ast.expr, str]]:
    """Each one's module, name, type and meaning. Properties are among them."""
    for owner in _lineage(found):
        for node, after in pairwise([*owner.node.body, None]):
            if isinstance(node, ast.AnnAssign) and not node.target.id.startswith("_"):
                meaning = after.value.value if isinstance(after, ast.Expr) else ""
                annotation = node.annotation
                if ast.unparse(annotation).startswith("Annotated["):  # An option's flag says what it means.
                    annotation = annotation.slice.elts[0]
                    meaning = _flag_meaning(owner, node.target.id)
                yield owner.module, node.target.id, annotation, meaning
    for name, (module, node) in _methods(found).items():
        if "property" in _decorators(node):
            yield module, name, node.returns, ast.get_docstring(node) or ""


def _flag_meaning(owner: Class, name: str) -> str:
    meaning = options_of(resolve_name(f"{owner.module}:{owner.node.name}"))[name].flag.meaning
    return f"{meaning[0].upper()}{meaning[1:]}."


def _is_model(found: Class) -> bool:
    return not {"evaluate", "feed"}.isdisjoint(_methods(found))


def _own_types(node: ast.FunctionDef) -> list[ast.expr]:
    """What it returns, and the type that lists its **options."""
    return [node.returns, *([node.args.kwarg.annotation] if node.args.kwarg else [])]


def _reachable(classes: list[Class]) -> list[Class]:
    classes = list(dict.fromkeys(classes))
    for found in classes:  # it grows as it is read
        types = [(module, annotation) for module, _, annotation, _ in _fields(found)]
        if _is_model(found):
            types = [(module, kind) for module, node in _methods(found).values() for kind in _own_types(node)]
        further = dict.fromkeys(inner for module, annotation in types for inner in _classes_in(module, annotation))
        known = {found.node.name for found in classes}
        classes += [inner for inner in further if inner.node.name not in known]
    return classes


def _parameters(arguments: ast.arguments) -> Iterator[str]:
    def written(argument: ast.arg, default: ast.expr | None = None) -> str:
        value = "" if default is None else " = " + ast.unparse(default).replace("'", '"')
        return f"{argument.arg}: {_written(argument.annotation)}{value}"

    defaults = [None] * (len(arguments.args) - len(arguments.defaults)) + arguments.defaults
    yield from (written(*pair) for pair in zip(arguments.args, defaults, strict=True) if pair[0].arg != "self")
    if arguments.vararg or arguments.kwonlyargs:
        yield "*" + (written(arguments.vararg) if arguments.vararg else "")
    yield from map(written, arguments.kwonlyargs, arguments.kw_defaults)
    if arguments.kwarg:
        yield "**" + written(arguments.kwarg)


def _function_text(module: str, node: ast.FunctionDef, prefix: str) -> str:
    parameters = list(_parameters(node.args))
    listed = ", ".join(parameters)
    returns = _written(node.returns)
    if len(prefix + node.name + listed + returns) > _WIDTH:
        listed = "\n" + "".join(f"    {parameter},\n" for parameter in parameters)
    call = "" if "property" in _decorators(node) else f"({listed})"
    meaning = _meaning(node)
    types = [_link(found, found.node.name) for kind in _own_types(node) for found in _classes_in(module, kind)]
    paragraphs = [f"```py\n{prefix}{node.name}{call} -> {returns}\n```", meaning, types and f"See {', '.join(types)}."]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _meaning(node: ast.FunctionDef | ast.ClassDef) -> str:
    """Its docstring, in which an example becomes a code block."""
    return re.sub(r"\n(>>>|\.\.\.) ", "\n    ", ast.get_docstring(node) or "")


def _heading(found: Class) -> str:
    meaning = _meaning(found.node)
    return f"### {found.node.name}\n" + (f"\n{meaning}\n" if meaning else "")


def _model_text(found: Class) -> str:
    prefix = {"Gallery": "gallery.", "Listener": "listener."}.get(found.node.name, "model.")
    working = [(module, node) for module, node in _methods(found).values() if _written(node.returns) != "NoReturn"]
    return "\n".join([_heading(found), *(_function_text(module, node, prefix) for module, node in working)])


def _usual(field: str) -> str:
    return "The 95% confidence interval." if field.endswith("_interval") else _USUAL_MEANINGS.get(field, "")


def _link(found: Class, text: str) -> str:
    return f"[`{text}`](#{found.node.name.lower()})"


def _type_text(module: str, annotation: ast.expr) -> str:
    ours = _classes_in(module, annotation)
    return _link(ours[0], _written(annotation)) if ours else f"`{_written(annotation)}`"


def _result_text(found: Class) -> str:
    fields = _fields(found)
    bases = " ".join(ast.unparse(base) for owner in _lineage(found) for base in owner.node.bases)
    rows = [(f"`{name}`", _type_text(module, kind), meaning or _usual(name)) for module, name, kind, meaning in fields]
    return "\n".join(
        [_heading(found), table(("Key" if "TypedDict" in bases else "Attribute", "Type", "Meaning"), rows)]
    )
