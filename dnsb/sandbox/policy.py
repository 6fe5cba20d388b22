"""Which syntax a confined script may use: RestrictedPython's rules, fitted to scripts that edit plain data.

All that leads out of plain data is an attribute, so every attribute is checked. Items, loops and calls
need no guard, and are left as Python compiles them.
"""

from __future__ import annotations

import ast
from types import CodeType
from typing import Any

from RestrictedPython.transformer import INSPECT_ATTRIBUTES, RestrictingNodeTransformer

# These give text, or belong to a named tuple.
_HARMLESS = {"__name__", "_asdict", "_fields", "_replace"}
_STATEMENTS = {"ClassDef": "class", "AsyncFunctionDef": "async def", "Match": "match", "TryStar": "except*"}


class Refused(Exception):
    """The script asks for what only a trusted one may have. `line` is 0 while it runs."""

    def __init__(self, message: str, line: int = 0) -> None:
        super().__init__(message)
        self.line = line


def check_attribute(name: str, line: int = 0) -> None:
    if (name.startswith("_") and name not in _HARMLESS) or name in INSPECT_ATTRIBUTES:
        raise Refused(f"a script cannot use the attribute '{name}'", line)


class _Policy(RestrictingNodeTransformer):
    def error(self, node: ast.AST, info: str) -> None:
        raise Refused(info, getattr(node, "lineno", 0))

    def not_allowed(self, node: ast.AST) -> None:
        kind = type(node).__name__
        self.error(node, f"a script cannot use '{_STATEMENTS.get(kind, kind)}'")

    def check_name(self, node: ast.AST, name: str | None, allow_magic_methods: bool = False) -> None:
        # The guards and Python's own names have this form. `_` and `_name` are the user's.
        if name and name.startswith("_") and name.endswith("_") and name.strip("_"):
            self.error(node, f"a script cannot use the name '{name}'")

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id != "__name__":
            self.check_name(node, node.id)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        check_attribute(node.attr, node.lineno)
        # Functions and classes are shared by all scripts, which could otherwise leave things on them.
        if not isinstance(node.ctx, ast.Load):
            self.error(
                node, f"a script cannot set the attribute '{node.attr}'; set an item, as in x['key'] = 1"
            )
        arguments = [self.visit(node.value), ast.Constant(node.attr)]
        call = ast.Call(ast.Name("_getattr_", ast.Load()), arguments, [])
        return ast.fix_missing_locations(ast.copy_location(call, node))

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        self.not_allowed(node)

    def _as_written(self, node: Any) -> Any:
        return self.node_contents_visit(node)

    visit_Assign = visit_AugAssign = visit_AnnAssign = visit_Subscript = visit_Call = _as_written
    visit_For = visit_comprehension = visit_With = visit_Nonlocal = _as_written


def compile_confined(tree: ast.Module, filename: str) -> CodeType:
    return compile(_Policy().visit(tree), filename, "exec", dont_inherit=True)
