"""The port's layout keeps the promises that import-linter cannot see."""

import ast
from pathlib import Path

import torch_impl
from tests.torch_layers.release import public_objects

ROOT = Path(torch_impl.__file__).parent
TREES = {path.relative_to(ROOT): ast.parse(path.read_text()) for path in ROOT.rglob("*.py")}


def _is_private(name):
    return name.startswith("_") and not name.startswith("__")


def test_public_modules_define_only_public_functions_and_classes():
    defined = {
        ".".join(("torch_impl", *path.with_suffix("").parts, node.name))
        for path, tree in TREES.items()
        if not any(map(_is_private, path.parts))
        for node in tree.body
        if isinstance(node, (ast.FunctionDef, ast.ClassDef))
    }
    public = {f"{value.__module__}.{value.__name__}" for value in public_objects().values()}
    assert defined and defined <= public


def _pytorch_names(tree):
    """Yields the dotted names that a module imports from PyTorch, or reaches through such an import."""
    imported = {}
    for node in ast.walk(tree):
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            imported.update({alias.asname or alias.name: prefix + alias.name for alias in node.names})
    ours = {alias: name for alias, name in imported.items() if name.partition(".")[0] == "torch"}
    yield from ours.values()
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and ast.unparse(node).partition(".")[0] in ours:
            yield ast.unparse(node)


def test_only_the_operators_use_private_pytorch_names():
    users = {
        path.parts[0]
        for path, tree in TREES.items()
        if any(_is_private(part) for name in _pytorch_names(tree) for part in name.split("."))
    }
    assert users == {"_ops"}
