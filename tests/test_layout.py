"""Heavy libraries load only when needed, imports point one way, and files keep to their jobs."""

import ast
import re
import subprocess
import sys
import tomllib
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pycqr

PACKAGE = Path(pycqr.__file__).parent
TOP = "top files"
LAYERS = [
    {"r"},
    {TOP},
    {"storage", "report"},
    {"questions"},
    {"fit"},
    {"inputs"},
    {"models"},
    {"shift"},
    {"design"},
    {"linear"},
    {"inference"},
    {"response", "nets"},
    {"errors", "common"},
]


def run(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    return done.stdout.strip()


def test_a_linear_fit_loads_no_heavy_library():
    code = """
import sys, pycqr
rows = pycqr.datasets.load("engel")
fit = pycqr.cqr(rows.formula, rows.source, method="linear")
fit.predict(rows.source), str(fit.summary())
print([x for x in ("torch", "matplotlib", "sklearn", "rpy2") if x in sys.modules])
"""
    assert run(code) == "[]"


def test_without_scikit_learn_the_estimator_says_what_to_install():
    code = """
import sys
import tomllib
sys.modules["sklearn"] = None
import pycqr
try:
    pycqr.ShiftQuantileRegressor
except ImportError as error:
    print(error)
"""
    assert "pip install 'scikit-learn" in run(code)


def depth(module):
    part = f"{module}.".split(".")[1]
    return next((k for k, layer in enumerate(LAYERS) if part in layer), LAYERS.index({TOP}))


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def import_graph():
    """Each file with the files that it imports, also inside functions."""
    paths = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path
        for path in PACKAGE.rglob("*.py")
    }

    def file_of(name):
        candidates = (name, f"{name}.__init__", name.rpartition(".")[0])
        return next((x for x in (*candidates, f"{candidates[2]}.__init__") if x in paths), None)

    return {name: set(filter(None, map(file_of, imports(path)))) for name, path in paths.items()}


def test_imports_point_down():
    graph = import_graph()
    assert [(a, b) for a in graph for b in graph[a] if depth(b) < depth(a)] == []


def test_no_files_import_each_other_in_a_cycle():
    graph = import_graph()
    order = list(TopologicalSorter(graph).static_order())
    assert order.index("pycqr.storage.archive") < order.index("pycqr.result")


def files_with(pattern, folder=""):
    paths = (PACKAGE / folder).rglob("*.py")
    return [path.name for path in paths if re.search(pattern, path.read_text(encoding="utf-8"))]


def test_no_two_files_share_a_name():
    names = Counter(path.name for path in PACKAGE.rglob("*.py"))
    assert [name for name, count in names.items() if count > 1] == ["__init__.py"]


def test_few_files_ask_whether_a_fit_has_its_rows():
    assert len(files_with(r"has_rows|kept_samples")) <= 5


def test_the_bridge_uses_no_private_member():
    assert files_with(r"\._[a-z]", "r") == []


def test_an_installation_has_every_folder_and_no_other():
    project = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text(encoding="utf-8"))
    folders = {".".join(x.parent.relative_to(PACKAGE.parent).parts) for x in PACKAGE.rglob("*.py")}
    assert set(project["tool"]["setuptools"]["packages"]) == folders | {"pycqr.data"}
