"""Follow the tutorial, and remake the pictures of its chip: ./dev python docs/pictures.py

What it prints is what the tutorial quotes. The sketches in docs/images are SVG files to edit.
"""

import base64
import re
import runpy
import shutil
import tempfile
from pathlib import Path

import numpy as np
from matplotlib import colormaps

import photonic_qcn as pq
from photonic_qcn.calibration.hamiltonian import TABLES
from photonic_qcn.report.calibration import plot_estimates
from photonic_qcn.report.page import styled

DOCS = Path(__file__).resolve().parent
IMAGES = DOCS / "images"
PICTURE = re.compile(r'<img src="data:image/png;base64,([^"]+)"')
# Names for each report's first pictures, in their order there.
NAMES = {
    "flowers/report.html": [
        "report-model",
        "report-accuracy",
        "report-array",
        "report-profile",
        "report-light",
    ],
    "die-1.html": ["calibration-fit", "calibration-array", "calibration-heaters"],
}


@styled
def array_over_couplings(chip):
    """A picture narrow enough for two kinds of chip to stand side by side."""
    figure, profile = pq.plot_array(chip), chip.profile()
    figure.set_size_inches(5, 3.6)
    upper = figure.axes[0]
    grid = upper.get_subplotspec().subgridspec(2, 1, height_ratios=[3, 2])
    upper.set_subplotspec(grid[0])
    upper.set_xlabel("")
    lower = figure.add_subplot(grid[1], sharex=upper, xlabel="x (µm)", ylabel="|κ| (rad/µm)")
    lower.set_prop_cycle(color=colormaps["viridis"](np.linspace(0, 0.9, chip.n_guides - 1)))
    lower.plot(profile.z_um, abs(profile.coupling_per_um), linewidth=1)
    return figure


def main(folder):
    run_page = runpy.run_path(str(DOCS.parent / ".ci" / "manual.py"))["run_page"]
    run_page(DOCS / "tutorial.md", folder)
    shutil.copyfile(folder / "flowers" / "chip.png", IMAGES / "die.png")
    for report, names in NAMES.items():
        pictures = PICTURE.findall((folder / report).read_text(encoding="utf-8"))
        for name, picture in zip(names, pictures, strict=False):
            (IMAGES / f"{name}.png").write_bytes(base64.b64decode(picture))

    shaped = pq.load(folder / "flowers" / "chip.json")
    lattice = pq.run("iris", folder / "lattice", model=pq.LatticeClassifier(random_state=0)).chip
    pq.save_figure(array_over_couplings(shaped), IMAGES / "shaped-array.png")
    pq.save_figure(array_over_couplings(lattice), IMAGES / "lattice-array.png")
    pq.save_figure(pq.plot_sites(lattice), IMAGES / "lattice-sites.png")
    measure = pq.VirtualDie.random(lattice).measure
    fitted = pq.calibrate_die(lattice, measure, path=folder / "lattice.csv").calibration.estimates
    as_built = plot_estimates({name: fitted[name] for name in TABLES})
    pq.save_figure(as_built, IMAGES / "lattice-as-built.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
