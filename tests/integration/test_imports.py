"""The shape of the package."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import otel_finish_reason

ROOT = Path(otel_finish_reason.__file__).parent


def test_neither_modules_nor_folders_import_each_other_in_a_circle():
    """Imports inside functions and for type checking count too."""
    paths = {".".join(path.relative_to(ROOT.parent).with_suffix("").parts): path for path in ROOT.rglob("*.py")}
    modules, folders = {}, {}
    for name, path in paths.items():
        imported = set()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level:
                base = resolve_name("." * node.level + (node.module or ""), name.rpartition(".")[0])
                for alias in node.names:
                    imported.add(next(filter(paths.get, (f"{base}.{alias.name}", base, f"{base}.__init__"))))
        modules[name] = imported
        folder = name.split(".")[1]
        folders.setdefault(folder, set()).update({each.split(".")[1] for each in imported} - {folder})
    order = list(TopologicalSorter(folders).static_order())  # a circle raises CycleError
    assert order.index("contract") < order.index("calls") < order.index("recording") < order.index("sources")
    assert set(TopologicalSorter(modules).static_order()) == paths.keys()


def test_every_public_name_can_be_imported():
    names = {}
    exec("from otel_finish_reason import *", names)
    assert {"instrument", "scope", "TruncatedReply"} < set(otel_finish_reason.__all__) < names.keys()
