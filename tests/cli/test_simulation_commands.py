import json
import re
from pathlib import Path


def test_a_failed_second_output_leaves_the_first_as_it_was(pqcn, plain_iris_chip):
    plain_iris_chip.save("chip.json")
    Path("powers.csv").write_text("earlier")
    result = pqcn("simulate", "chip.json", "iris", "-o", "powers.csv", "--blackbird", "chip.json/a")
    assert result.returncode == 1
    assert Path("powers.csv").read_text() == "earlier"


def test_tolerance_leads_with_the_yield_after_calibration(pqcn, plain_iris_chip):
    plain_iris_chip.save("chip.json")
    arguments = "tolerance", "chip.json", "iris", "--loss", 1, "--draws", 40, "--mismatch-nm", 8
    first, second = pqcn(*arguments).stdout.splitlines()[:2]
    assert first.startswith("Yield, calibrated") and second.startswith("Yield, as built")
    summary = json.loads(pqcn(*arguments, "--json").stdout)
    assert summary["yield_calibrated"]["low"] > summary["yield"]["high"]


def test_a_labs_figures_become_costs_and_vector_plots(pqcn, plain_iris_chip):
    plain_iris_chip.save("chip.json")
    figures = "--width-noise", 20, "--noise-correlation-um", 2, "--bandwidth", 30, "--draws", 0
    printed = pqcn("tolerance", "chip.json", "iris", *figures, "--plots", "svg,pdf").stdout
    assert re.search(r"at 20 nm +costs [\d.]+ points .*; mean dephasing 0.3\d* per mm", printed)
    assert re.search(r"at 30 nm +costs", printed)
    assert Path("tolerance/chip_bandwidth.pdf").read_bytes().startswith(b"%PDF")
    assert "Source bandwidth (nm)" in Path("tolerance/chip_bandwidth.svg").read_text("utf-8")
    refused = pqcn("tolerance", "chip.json", "iris", "--plots", "jpg")
    assert "choose from png, svg, pdf" in refused.stderr
