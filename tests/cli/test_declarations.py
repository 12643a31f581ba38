"""Names, options and defaults are each declared once, and what repeats them agrees."""

import ast
import re
import subprocess
import sys
import tomllib
from inspect import getdoc, signature
from pathlib import Path

import pytest
from typer.main import get_command

import photonic_qcn as pq
from photonic_qcn import lazy
from photonic_qcn.cli.app import app
from photonic_qcn.cli.errors import in_command_terms

PACKAGE = Path(pq.__file__).parent
STUBS = "".join(path.read_text("utf-8") for path in PACKAGE.glob("*.pyi"))
LAZY = {name: module for module, name in re.findall(r"from \.(\S+) import (\w+)", STUBS)}
SAVED = Path(__file__).parents[1] / "fixtures" / "version1"


def test_the_internal_names_are_those_in_use_and_all_exist():
    listed = set(re.findall(r"import \w+ as (\w+)", (PACKAGE / "lazy.pyi").read_text("utf-8")))
    sources = "".join(path.read_text("utf-8") for path in PACKAGE.rglob("*.py"))
    assert listed == set(re.findall(r"\blazy\.(?!pyi)(\w+)", sources))
    of_extras = {name for name, module in LAZY.items() if re.search("gdsfactory|sax", module)}
    assert [name for name in listed - of_extras if not hasattr(lazy, name)] == []


def test_put_off_imports_keep_the_order_of_the_packages():
    """import-linter cannot see them. Only exports and notebook pictures may reach upward."""
    settings = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text("utf-8"))
    layers = settings["tool"]["importlinter"]["contracts"][0]["layers"]
    upward = set()
    for path in PACKAGE.glob("*/**/*.py"):
        own = path.relative_to(PACKAGE).parts[0]
        for name in set(re.findall(r"\blazy\.(\w+)", path.read_text("utf-8"))) & LAZY.keys():
            if layers.index(LAZY[name].split(".")[0]) < layers.index(own):
                upward.add(name)
    exports = {"export_chip", "write_touchstone", "array_model", "array_component"}
    assert upward == exports | {"chip_png", "model_png"}


def test_the_list_of_commands_cuts_no_description_short(pqcn):
    assert "...\n" not in pqcn("--help").stdout.split("Commands:")[1]


@pytest.mark.parametrize("name", pq.__all__)
def test_a_public_name_is_in_the_manual_and_has_an_example(name):
    assert re.search(rf"`{name}\b", (PACKAGE.parent / "docs" / "api.md").read_text("utf-8"))
    assert ">>>" in getdoc(getattr(pq, name))


def test_the_examples_import_only_what_the_manual_prints():
    manual = "".join(path.read_text("utf-8") for path in PACKAGE.parent.glob("docs/*.md"))
    for example in PACKAGE.parent.glob("examples/*.py"):
        for node in ast.walk(ast.parse(example.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("photonic_qcn."):
                assert node.module.removeprefix("photonic_qcn.") in manual, example.name


@pytest.mark.parametrize(
    ("callee", "keywords"),
    [
        ("design", ["platform", "method", "max_length_um"]),
        ("QCNClassifier", ["encoding", "training", "topology", "dephasing"]),
    ],
)
def test_the_help_quotes_the_librarys_defaults(callee, keywords):
    options = {option.name: option for option in get_command(app).commands["run"].params}
    for keyword in keywords:
        default, option = (
            signature(getattr(pq, callee)).parameters[keyword].default,
            options[keyword],
        )
        assert option.default == default or option.help.endswith(f"[default: {default}]")


@pytest.mark.parametrize(
    ("file", "unused"), [("chip.json", "sklearn"), ("model.json", "photonic_qcn.chip")]
)
def test_predict_imports_only_what_its_file_needs(tmp_path, file, unused):
    script = (
        "import sys; from photonic_qcn.cli.app import app; app(standalone_mode=False);"
        f"assert not {{{unused!r}, 'matplotlib', 'gdstk'}} & set(sys.modules)"
    )
    pq.load_dataset("iris").frame().to_csv(tmp_path / "iris.csv", index=False)
    arguments = ["predict", SAVED / file, tmp_path / "iris.csv", "-o", tmp_path / "labels.csv"]
    subprocess.run([sys.executable, "-c", script, *arguments], check=True)


@pytest.mark.parametrize(
    ("said", "wanted"),
    [
        ("raise max_guides=, or give X=", "raise --max-guides, or give --data"),
        ("set inputs='facet' or overwrite=True", "set --inputs facet or --overwrite"),
        ("design it with max_guides=3.", "design it with --max-guides 3."),
        ("drop it with ignore='leaf width'", "drop it with --ignore 'leaf width'"),
        ("max_guides must be from 2", "--max-guides must be from 2"),
        ("try for_yield=False", "try --no-yield"),
        ("run build_platform() first", "run `pqcn platform build` first"),
        ("column 'label=1' and gain=2 stay", "column 'label=1' and gain=2 stay"),
    ],
)
def test_the_librarys_terms_become_the_commands(said, wanted):
    assert in_command_terms(said) == wanted


def test_a_folder_named_like_a_keyword_keeps_its_name(pqcn):
    assert "seed=3/chip.json" in pqcn("predict", "seed=3/chip.json", "iris").stderr
