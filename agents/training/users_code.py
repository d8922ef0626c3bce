"""Hashes of a user's network and components, by which a checkpoint knows that they have been edited.

A hash covers the definition, the top-level statements of its file that it refers to, and the modules beside the file
that those import. It leaves out comments, layout and the rest of the file, such as a script's own calls to `train`.
"""

import ast
import inspect
import linecache
import re
import symtable
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from polar_env import Scenario
from polar_env.model.components import REGISTRIES
from polar_env.storage import fingerprint

_NOT_USERS = {"agents", "polar_env", "abc", "typing"}


def code_hashes(scenario: Scenario, network: type | None = None) -> dict[str, str]:
    """A hash for each part that is a user's own, by its title, as in "the network Net".

    >>> code_hashes(Scenario())
    {}
    """
    chosen = [registry.chosen(scenario) for registry in REGISTRIES]
    statements = {entry.title: _statements(entry.target, is_component=True) for entry in chosen}
    if network:
        statements[f"the network {network.__name__}"] = _statements(network, is_component=False)
    return {title: fingerprint(sorted(found)) for title, found in statements.items() if found}


def _statements(target: Any, is_component: bool) -> set[str]:
    """The text of all that `target` depends on. For a component, that includes how its file registers it."""
    found: set[str] = set()
    for file, line in _definitions(target):
        body = _top_level(file)
        needed = [node for node in body if node.lineno <= line <= (node.end_lineno or 0)]
        needed += [node for node in body if is_component and _registers(node)]
        for node in needed:  # The list grows as it is read.
            used = _globals_read(node) | {"*"}
            needed += [other for other in body if other not in needed and used & _globals_set(other)]
        modules = _imported(needed, file)
        for module in modules:
            needed += (whole := _top_level(module))
            modules += [other for other in _imported(whole, module) if other not in modules]
        found |= {ast.unparse(node) for node in needed}
    return found


def _definitions(target: Any) -> Iterator[tuple[Path, int]]:
    """The file and a line of a function, or of a class and its bases. A notebook knows only those of methods."""
    target = inspect.unwrap(getattr(target, "func", target))
    classes = inspect.getmro(target if isinstance(target, type) else type(target))
    for part in [target] if inspect.isroutine(target) else classes:
        for member in map(inspect.unwrap, [part, *filter(inspect.isfunction, getattr(part, "__dict__", {}).values())]):
            with suppress(OSError, TypeError):  # What was typed at a prompt has no source.
                file = Path(inspect.getfile(member))
                if str(member.__module__).partition(".")[0] not in _NOT_USERS and "site-packages" not in file.parts:
                    lines, first = inspect.getsourcelines(member)
                    yield file, first + len(lines) - 1


def _top_level(file: Path) -> list[ast.stmt]:
    linecache.checkcache(str(file))
    try:
        return ast.parse("".join(linecache.getlines(str(file)))).body
    except SyntaxError:  # It has been edited since it was imported.
        return []


def _registers(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Call) and "register_" in ast.unparse(node.func) for node in ast.walk(statement))


def _globals_read(statement: ast.stmt) -> set[str]:
    """The global names that a statement uses, which a function's parameters and local variables are not."""
    tables = [symtable.symtable(ast.unparse(statement), "", "exec")]
    for table in tables:
        tables += table.get_children()
    symbols = (symbol for table in tables for symbol in table.get_symbols())
    return {symbol.get_name() for symbol in symbols if symbol.is_global() and symbol.is_referenced()}


def _globals_set(statement: ast.stmt) -> set[str]:
    """The names that a statement defines, imports or assigns to, in whole or in part."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    nodes = list(ast.walk(statement))
    targets = [ast.unparse(node) for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store)]
    targets += [node.asname or node.name for node in nodes if isinstance(node, ast.alias)]
    return {re.split(r"[.[]", target)[0] for target in targets}


def _imported(statements: list[ast.stmt], file: Path) -> list[Path]:
    """The modules in or below the folder of `file` that these statements import."""
    found = []
    for node in (node for statement in statements for node in ast.walk(statement)):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            parts = f"{getattr(node, 'module', None) or ''}.{alias.name}".strip(".").split(".")
            parts = parts[parts[0] == file.parent.name :] if parts[0] not in _NOT_USERS else []
            stems = [file.parent.joinpath(*parts[:end]) for end in range(1, len(parts) + 1)]
            found += [path for stem in stems for path in (stem.with_suffix(".py"), stem / "__init__.py")]
    return [path for path in dict.fromkeys(found) if path.is_file()]
