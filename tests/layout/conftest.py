import shutil
from pathlib import Path

import klayout.db as kdb
import pytest

from photonic_qcn import load
from photonic_qcn.layout.export import export_chip
from photonic_qcn.layout.gds_files import read_layout
from tests.layout.chips import random_chip

LAYOUTS = Path(__file__).parents[2] / "layouts"


@pytest.fixture(scope="session")
def layouts():
    return LAYOUTS


@pytest.fixture(scope="session")
def iris_chip():
    return load(LAYOUTS / "iris" / "chip.json")


@pytest.fixture(scope="session")
def cyclic_chip():
    """Inputs and classes in a cyclic order, which differs from its inverse."""
    chip = random_chip(3, [2, 0, 1], 200, classes=("x", "y", "z"))
    return chip.replace(readout=chip.readout[:, [2, 0, 1]])


@pytest.fixture(scope="session")
def air_clad_rib():
    """For drawing only: it keeps the tables of the silicon strip, which spares a build."""
    chip = random_chip(3, 2, 60, "soi220")
    process = chip.platform.process.replace(
        foundry="",
        slab_um=0.1,
        upper_cladding={"index": 1},
        layers={"waveguide": (1, 0), "slab": (2, 0)},
    )
    platform = chip.platform.model_copy(update={"process": process})
    return chip.model_copy(update={"platform": platform})


@pytest.fixture(scope="session")
def die(cyclic_chip, tmp_path_factory):
    return export_chip(cyclic_chip, tmp_path_factory.mktemp("die") / "chip.gds")


@pytest.fixture
def edited(die, tmp_path):
    """Copy the die and its side files, let a function change the layout, and return its path."""

    def edit(change):
        shutil.copytree(die.path.parent, tmp_path, dirs_exist_ok=True)
        layout, options = read_layout(die.path), kdb.SaveLayoutOptions()
        change(layout)
        options.write_context_info = False
        layout.write(str(tmp_path / "chip.gds"), options)
        return tmp_path / "chip.gds"

    return edit
