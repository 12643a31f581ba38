import json
from itertools import combinations

import numpy as np
import pytest

import photonic_qcn as pq
from tests.interop.files import REFEREES, referee, renumbered, swapped, touchstone, with_planes

CHIP, FDTD = referee("fdtd-iris")
CHIP_FILE = REFEREES / "fdtd-iris.chip.json"


@pytest.fixture
def sign_off(tmp_path, flowers):
    def run(matrix, same_planes=False, **form):
        path = touchstone(tmp_path, matrix, **form)
        return pq.verify_s_parameters(CHIP, path, flowers, same_planes=same_planes)

    return run


def solved(chip, wavelength_um=None):
    transfer = chip.transfer_matrix(wavelength_um).conj()
    return np.block([[0 * transfer, transfer.T], [transfer, 0 * transfer]])


def test_fdtd_signs_the_iris_chip_off(sign_off):
    found = sign_off(FDTD)
    assert found.passed and not found.input_phases_removed
    assert found.power_error == pytest.approx(0.0022, abs=3e-4)
    assert len(found.changed_rows) == 0
    assert found.convention == "exp(-jβz)"
    assert np.abs(found.loss_db).max() < 0.002
    assert ("Reference planes", "the same as the chip's") in found.facts()


@pytest.mark.parametrize("name", ["fdtd-iris", "fdtd-2-4-2", "oracle-iris", "oracle-iris-silicon"])
def test_the_referees_pass_on_simulated_rows(tmp_path, name):
    chip, matrix = referee(name)
    assert pq.verify_s_parameters(chip, touchstone(tmp_path, matrix)).violations == ()


@pytest.mark.parametrize(
    "form",
    [
        {"form": "MA", "unit": "GHz"},
        {"form": "DB", "unit": "THz"},
        {"form": "DB", "unit": "kHz", "version": 2},
        {"unit": "MHz", "version": 2, "lower": True},
    ],
)
def test_every_form_of_touchstone_gives_one_result(sign_off, form):
    assert sign_off(FDTD, **form).power_error == pytest.approx(sign_off(FDTD).power_error, abs=2e-6)


@pytest.mark.parametrize("options", ["# ri r 50 s hz", "#HZ RI", "  # Hz S RI R 1.0 ! as solved"])
def test_options_come_in_any_order_or_not_at_all(tmp_path, options):
    path = touchstone(tmp_path, FDTD)
    path.write_text(path.read_text().replace("# Hz S RI R 50", options), encoding="utf-16")
    assert pq.verify_s_parameters(CHIP, path).passed


def test_the_block_may_lie_either_way_and_unfed_starts_may_be_left_out(sign_off):
    fed_only = renumbered(FDTD, np.r_[0:9:2, 9:18])
    for matrix in (FDTD.T, FDTD + FDTD.T, fed_only):
        assert sign_off(matrix).power_error == pytest.approx(sign_off(FDTD).power_error)
    assert "ports 6 (out0) and 8 (out2)" in sign_off(swapped(fed_only, 5, 7)).violations[0]


@pytest.mark.parametrize(("conjugate", "convention"), [(False, "exp(-jβz)"), (True, "exp(+iβz)")])
def test_sign_and_reference_planes_are_found_and_told(sign_off, rng, conjugate, convention):
    phases = rng.uniform(-np.pi, np.pi, 18)
    moved = with_planes(FDTD, -phases)
    found = sign_off(moved.conj() if conjugate else moved)
    assert found.passed and found.convention == convention and found.input_phases_removed
    assert 0.001 < found.power_error < 0.003
    misses = found.figures()["input_phases_rad"] - (phases[CHIP.input_guides] - phases[0])
    assert np.abs(np.angle(np.exp(1j * misses))).max() < 0.005
    assert sign_off(FDTD.conj()).convention == "exp(+iβz)"


def test_input_phases_are_never_taken_out_in_silence(sign_off, flowers):
    flipped = with_planes(FDTD, np.pi * (np.arange(18) == 4))
    changed = np.sum(CHIP.predict(flowers, flipped[9:, :9].conj()) != CHIP.predict(flowers))
    assert changed > 30
    facts = dict(sign_off(flipped).facts())
    assert facts["Sign-off"].startswith("passed ONLY")
    assert f"as written, {changed} of 150 labels change" in facts["Sign-off"]
    assert facts["Labels"].startswith(f"{changed} change as written")
    strict = sign_off(flipped, same_planes=True)
    assert not strict.passed and len(strict.changed_rows) == changed


def test_output_phases_cost_nothing(sign_off, rng):
    found = sign_off(with_planes(FDTD, np.r_[np.zeros(9), rng.normal(size=9)]), same_planes=True)
    assert found.passed and "between outputs" in dict(found.facts())["Reference planes"]


def test_port_phases_hide_no_other_fault(sign_off, rng):
    dimmed, turned = FDTD.copy(), FDTD.copy()
    dimmed[:, 4] *= 0.9
    turned[9:13, 4] *= -1  # every power of a single input is as designed
    for matrix in (dimmed, turned, solved(CHIP, 1.57), solved(referee("oracle-iris")[0])):
        found = sign_off(with_planes(matrix, rng.normal(size=18)))
        assert "class powers differ" in found.violations[0]
        assert not found.misplaced_ports


def test_changed_labels_fail_a_file_whose_powers_pass(tmp_path, flowers):
    first, second = flowers[75], flowers[125]
    between = first + np.linspace(0, 1, 20001)[:, None] * (second - first)
    margins = np.diff(np.sort(CHIP.class_powers(between))[:, -2:]).ravel()
    leaning = FDTD * np.r_[np.ones(9), 1 + 0.006 * CHIP.readout[1]][:, None]
    found = pq.verify_s_parameters(CHIP, touchstone(tmp_path, leaning), between[margins < 0.004])
    assert found.power_error < 0.01
    assert "labels change" in found.violations[0]


@pytest.mark.parametrize(("scale", "fault"), [(0.9, ""), (0.5, "loses 6.0 dB"), (1.2, "gains 1.6")])
def test_common_loss_is_reported_apart(sign_off, scale, fault):
    found = sign_off(scale * FDTD)
    np.testing.assert_allclose(found.loss_db, -20 * np.log10(scale), atol=0.002)
    assert found.power_error < 0.003
    assert found.passed != bool(fault) and fault in "".join(found.violations)


@pytest.mark.parametrize("name", ["fdtd-iris", "fdtd-2-4-2"])
def test_any_two_swapped_ports_are_named(tmp_path, rng, name):
    chip, matrix = referee(name)
    used = np.abs(matrix + matrix.T).any(axis=0)
    pairs = [pair for pair in combinations(range(len(matrix)), 2) if used[list(pair)].any()]
    for first, second in pairs[:: 1 + len(pairs) // 40]:
        moved = with_planes(swapped(matrix, first, second), rng.normal(size=len(matrix)))
        found = pq.verify_s_parameters(chip, touchstone(tmp_path, moved))
        assert found.violations[0].startswith(f"ports {first + 1} (")
        assert f") and {second + 1} (" in found.violations[0]


@pytest.mark.parametrize("order", [np.r_[0:9, 17:8:-1], np.r_[9:18, 0:9]])
def test_another_numbering_is_spelt_out(sign_off, order):
    found = sign_off(renumbered(solved(CHIP), order))
    names = [f"{end}{guide}" for end in ("in", "out") for guide in range(9)]
    assert not found.passed
    assert found.misplaced_ports == {k + 1: names[at] for k, at in enumerate(order) if k != at}


def test_a_sweep_is_judged_nearest_the_design_wavelength(sign_off):
    wavelengths = [1.7, 1.58, 1.553, 1.52]
    found = sign_off([solved(CHIP, w) for w in (1.6, 1.58, 1.553, 1.5)], wavelengths_um=wavelengths)
    assert found.passed and found.power_error < 1e-5 and found.band_power_error > 0.05
    assert found.wavelength_um == pytest.approx(1.553)


def test_the_npz_of_a_gdsfactory_plugin_is_read(tmp_path):
    entries = {f"in{i}@0,out{o}@0": [FDTD[9 + o, i].conj()] for i in range(9) for o in range(9)}
    np.savez(tmp_path / "solved.npz", wavelengths=[1.55], **entries, **{"in0@0,out0@1": [1]})
    found = pq.verify_s_parameters(CHIP, tmp_path / "solved.npz")
    assert found.passed and found.convention == "exp(+iβz)"


def test_a_calibrated_chip_is_judged_as_drawn(tmp_path, calibrated, example_chip):
    path = touchstone(tmp_path, solved(example_chip))
    assert pq.verify_s_parameters(calibrated.chip, path).power_error < 1e-5


@pytest.mark.parametrize(
    ("matrix", "form", "cause"),
    [
        (FDTD[:6, :6], {}, "has 6 ports, and this chip needs 18"),
        (FDTD * (np.arange(18) != 4), {}, r"no light from port 5 \(in4\)"),
        (0 * FDTD, {}, "no light from port 1"),
        (FDTD, {"wavelengths_um": [1.31]}, "nearest wavelength .* is 1310 nm"),
        (FDTD * np.nan, {}, r"S\(1,1\) is not a finite number"),
    ],
)
def test_a_file_that_cannot_be_judged_says_why(sign_off, matrix, form, cause):
    with pytest.raises(ValueError, match=cause):
        sign_off(matrix, **form)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:3000].rpartition("\n")[0], "cut short"),
        (lambda text: text.replace("# Hz", "# nm"), "'nm' has no meaning"),
        (lambda text: text.replace("#", "!"), "no option line"),
        (lambda text: text.partition("R 50")[0], "holds no S-parameters"),
    ],
)
def test_a_damaged_file_says_why(tmp_path, damage, cause):
    path = touchstone(tmp_path, FDTD)
    path.write_text(damage(path.read_text()))
    with pytest.raises(ValueError, match=cause):
        pq.verify_s_parameters(CHIP, path)


def test_the_command_needs_no_layout_and_fails_on_a_swap(pqcn, tmp_path):
    arguments = ["verify", CHIP_FILE, "--data", "iris", "--s-parameters"]
    good = pqcn(*arguments, touchstone(tmp_path, FDTD), "--json")
    assert good.returncode == 0
    assert json.loads(good.stdout)["s_parameters"]["labels_changed"] == 0
    bad = pqcn(*arguments, touchstone(tmp_path, swapped(FDTD, 9, 11)))
    assert bad.returncode == 1
    assert "ports 10 (out0) and 12 (out2) are swapped" in bad.stdout
    moved = touchstone(tmp_path, with_planes(FDTD, np.arange(18)))
    assert "set --same-planes" in pqcn(*arguments, moved).stdout
    assert pqcn(*arguments, moved, "--same-planes").returncode == 1
