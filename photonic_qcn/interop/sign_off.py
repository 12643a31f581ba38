"""Sign-off: whether an array still classifies, by the S-parameters that another solver found.

A phase at an output changes no power, and neither does a loss that all ports share change a label.
A phase at an input does, and no S-matrix tells a moved reference plane from a real phase error.
So input phases are taken out only where the file would fail with them, and the result then gives
every figure both ways. Real ones need no new mask: a die's routes add larger phases of their own,
and calibration finds the sum.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from photonic_qcn.chip.device import Chip
from photonic_qcn.chip.input_stage import as_designed
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.interop.alignment import (
    DARK,
    Alignment,
    align,
    completed,
    port_order,
    spread_rad,
)
from photonic_qcn.interop.s_parameters import port_names, read_s_parameters
from photonic_qcn.solver.arrays import (
    Complex,
    Integers,
    Numbers,
    Real,
    class_effects,
    expectations,
    normalised,
    random_states,
)

_MAX_POWER_ERROR = 0.01  # what a chip is held to
_MAX_CHANGED = 0.02  # twice the share of labels that the designer lets a chip change
_MAX_LOSS_DB, _MAX_GAIN_DB = 3.0, 0.2
_NEAR_DESIGN = 0.005  # of the design wavelength: enough for 11 points over 100 nm
_SAME_PLANE_RAD = 0.05
_SIMULATED_ROWS = 2000
_BAND_POINTS = 21
_MOST_LISTED = 8


@dataclass(frozen=True)
class Comparison:
    """A solver's input columns beside the chip's, once their common loss is taken out.

    Attributes:
        power_error: The most that a class power differs, for any state.
        expected, found: (S,) each row's label by the chip's model, and by the solver.
    """

    power_error: float
    expected: NDArray[Any]
    found: NDArray[Any]

    @property
    def changed_rows(self) -> Integers:
        return np.flatnonzero(self.found != self.expected)

    def faults(self, max_power_error: float) -> list[str]:
        faults = []
        if self.power_error > max_power_error:
            faults.append(
                f"class powers differ by up to {self.power_error:.3f}, "
                f"and the limit is {max_power_error:.2g}"
            )
        if len(self.changed_rows) > _MAX_CHANGED * len(self.found):
            faults.append(f"{self.describe_labels()} change, and the limit is {_MAX_CHANGED:.0%}")
        return faults

    def describe_labels(self) -> str:
        return f"{len(self.changed_rows)} of {len(self.found)} labels"


@dataclass(frozen=True, kw_only=True)
class SignOff:
    """What another solver's S-parameters say of a chip.

    Attributes:
        violations: Why the file fails, if it does.
        wavelength_um: The file's nearest to the design wavelength, at which it is judged.
        loss_db: (L,) each input's light that reaches no output.
        alignment: The sign convention and the ports' phases that were found.
        judged: The comparison that decides; `as_written` keeps the input phases in.
        misplaced_ports: For each port of the file that is another one, counted from 1, its name.
        band_power_error: The worst `power_error` across the file's other wavelengths in the band.
        has_rows: Whether the labels are those of given rows, and not of simulated ones.
    """

    violations: tuple[str, ...]
    wavelength_um: float
    loss_db: Real
    alignment: Alignment
    judged: Comparison
    as_written: Comparison
    misplaced_ports: dict[int, str]
    band_power_error: float | None
    has_rows: bool

    @property
    def passed(self) -> bool:
        return not self.violations

    @property
    def power_error(self) -> float:
        return self.judged.power_error

    @property
    def changed_rows(self) -> Integers:
        """The rows whose label changes, counted from 0."""
        return self.judged.changed_rows

    @property
    def convention(self) -> str | None:
        """How the file's fields go; None if it is too unlike the chip to tell."""
        if not self.alignment.is_alike:
            return None
        return "exp(-jβz)" if self.alignment.conjugated else "exp(+iβz)"

    @property
    def input_phases_removed(self) -> bool:
        return self.judged is not self.as_written

    def figures(self) -> dict[str, object]:
        """What was found, as plain values for JSON."""
        return {
            "wavelength_um": self.wavelength_um,
            "convention": self.convention,
            "loss_db": self.loss_db,
            "power_error": self.power_error,
            "band_power_error": self.band_power_error,
            "rows": len(self.judged.found),
            "rows_are_simulated": not self.has_rows,
            "labels_changed": len(self.changed_rows),
            "changed_rows": self.changed_rows + 1 if self.has_rows else None,
            "input_phases_rad": _from_first(self.alignment.input_phases_rad),
            "output_phases_rad": _from_first(self.alignment.output_phases_rad),
            "input_phases_removed": self.input_phases_removed,
            "power_error_as_written": self.as_written.power_error,
            "labels_changed_as_written": len(self.as_written.changed_rows),
            "misplaced_ports": self.misplaced_ports,
        }

    def facts(self) -> list[tuple[str, str]]:
        """What was found, in words."""
        verdict, written = "passed", self.as_written
        if self.input_phases_removed:
            verdict = (
                "passed ONLY with a phase taken out at each input; as written, "
                f"{written.describe_labels()} change"
            )
        facts = [("Violation", text) for text in self.violations] or [("Sign-off", verdict)]
        low, high = np.round([self.loss_db.min(), self.loss_db.max()], 3) + 0.0
        powers = f"within {self.power_error:.2g} of the chip's, for any state"
        if self.band_power_error is not None:
            powers += f"; {self.band_power_error:.2g} across the file's band"
        labels = self._labels()
        if self.input_phases_removed:
            powers = f"{written.power_error:.2g} off as written; without input phases, {powers}"
            labels = (
                f"{len(written.changed_rows)} change as written; without input phases, {labels}"
            )
        return [
            *facts,
            ("Wavelength", f"{1e3 * self.wavelength_um:.2f} nm"),
            *self._conventions(),
            ("Loss", f"{low:.3f} to {high:.3f} dB, by input"),
            ("Class powers", powers),
            ("Labels", labels),
        ]

    def _conventions(self) -> list[tuple[str, str]]:
        fit = self.alignment
        if not fit.is_alike:
            return [("Convention", "unknown: no sign and no port phases make it this chip's")]
        whose = "as in Touchstone" if fit.conjugated else "the opposite of Touchstone's"
        spreads = {"inputs": fit.input_phases_rad, "outputs": fit.output_phases_rad}
        moved = [
            f"up to {spread:.2f} rad between {ports}"
            for ports, phases in spreads.items()
            if (spread := spread_rad(phases)) > _SAME_PLANE_RAD
            or (ports == "inputs" and self.input_phases_removed)
        ]
        planes = f"differ in phase by {' and '.join(moved)}" if moved else "the same as the chip's"
        facts = [("Convention", f"fields go as {self.convention}, {whose}")]
        facts.append(("Reference planes", planes))
        if self.input_phases_removed:
            phases = ", ".join(f"{phase:.2f}" for phase in _from_first(fit.input_phases_rad))
            meaning = (
                "the solver's reference planes, or real phases: no S-matrix can tell. Calibration "
                "removes real ones, with the die's heaters or with your own phase shifters before "
                "its facets. If you cannot set a phase at each input, solve with the ports in two "
                "common planes and set same_planes=True, which fails on them"
            )
            facts += [("Input phases", f"{phases} rad"), ("They are", meaning)]
        return facts

    def _labels(self) -> str:
        judged = self.judged
        text = f"{judged.describe_labels()} change"
        if not self.has_rows:
            return f"{text}, on simulated rows"
        changes = [
            f"row {row + 1} from {judged.expected[row]} to {judged.found[row]}"
            for row in judged.changed_rows
        ]
        return f"{text}: {_listed(changes)}" if changes else text


def verify_s_parameters(
    chip: Chip, path: PathLike, X: ArrayLike | None = None, *, same_planes: bool = False
) -> SignOff:
    """Compare another solver's S-parameters of the drawn array with the chip's own.

    The file passes if no class power differs by over 0.01, at most 2% of the labels change, no
    input loses over 3 dB or gains, and its ports are in order. Either sign convention will do.

    Args:
        path: Touchstone, or the .npz of a gdsfactory plugin. The ports are the starts by rising
            y, all N or only the L that are fed, then the N ends. Only fed starts need be lit.
        X: (S, F) rows to label. By default, simulated rows from the training table's range.
        same_planes: Count a phase at an input as the chip's own, and not as a reference plane's.

    Returns:
        Whether it `passed`, its `violations`, the `loss_db` of each input, the worst `power_error`,
        the `changed_rows`, the `convention` and any `misplaced_ports`. If `input_phases_removed`,
        these hold only with a phase set at each input, and `as_written` has the figures without.

    Example:
        >>> found = pq.verify_s_parameters(chip, chip.write_touchstone("array", 1.55), X)
        >>> found.passed, found.convention, len(found.changed_rows)
        (True, 'exp(-jβz)', 0)
    """
    chip, path = as_designed(chip), Path(path)  # a solver is given the drawing
    count, fed = chip.n_guides, chip.input_guides
    solved = read_s_parameters(path, count)
    ports = _ports_in_file(chip, path, solved.matrices.shape[1])
    nearest, *others = _points_to_compare(chip, path, solved.wavelengths_um)

    def at(point: int) -> tuple[Complex, Complex]:
        matrix = np.zeros((2 * count, 2 * count), complex)
        matrix[np.ix_(ports, ports)] = completed(solved.matrices[point])
        return matrix, chip.transfer_matrix(_within_band(chip, solved.wavelengths_um[point]))

    matrix, transfer = at(nearest)
    order = port_order(matrix, transfer, fed)
    misplaced = _misplaced_ports(matrix, order, ports)
    _require_lit(path, matrix[np.ix_(order, order)], fed, ports)

    states, limit = _trial_states(chip, X), _MAX_POWER_ERROR * np.abs(chip.readout).max()
    fit = align(matrix[count:, fed], transfer[:, fed])
    as_written = judged = _compare(chip, fit.columns, transfer, states)
    rephase = bool(as_written.faults(limit)) and fit.is_alike and not (same_planes or misplaced)
    if rephase:
        rephased = _compare(chip, _without_input_phases(fit), transfer, states)
        rephase = spread_rad(fit.input_phases_rad) > _SAME_PLANE_RAD or not rephased.faults(limit)
        judged = rephased if rephase else as_written

    band_errors = []
    for point in others:
        other, expected = at(point)
        there = align(other[count:, fed], expected[:, fed])
        columns = _without_input_phases(there) if rephase else there.columns
        band_errors.append(_power_error(chip, columns, expected))

    in_order = matrix[np.ix_(order, order)]
    loss_db = -10 * np.log10(np.sum(np.abs(in_order[count:, fed]) ** 2, axis=0))
    faults = [*_order_faults(misplaced, ports, count), *judged.faults(limit)]
    return SignOff(
        violations=(*faults, *_loss_faults(loss_db, fed)),
        wavelength_um=float(solved.wavelengths_um[nearest]),
        loss_db=loss_db,
        alignment=align(in_order[count:, fed], transfer[:, fed]),
        judged=judged,
        as_written=as_written,
        misplaced_ports=misplaced,
        band_power_error=max(judged.power_error, *band_errors) if band_errors else None,
        has_rows=X is not None,
    )


def _ports_in_file(chip: Chip, path: Path, n_ports: int) -> Integers:
    """Which of the array's 2N ports the file's are."""
    count, every = chip.n_guides, np.arange(2 * chip.n_guides)
    fed_only = np.r_[np.sort(chip.input_guides), every[count:]]
    for ports in (every, fed_only):
        if len(ports) == n_ports:
            return ports
    raise ValueError(
        f"{path} has {n_ports} ports, and this chip needs {2 * count}: its {count} starts by "
        f"rising y, then its {count} ends; or {len(fed_only)}, without the starts that are not fed"
    )


def _points_to_compare(chip: Chip, path: Path, wavelengths_um: Real) -> list[int]:
    """The point nearest the design wavelength, then some others from across the band."""
    design_um = chip.platform.process.wavelength_um
    nearest = int(np.abs(wavelengths_um - design_um).argmin())
    if not abs(wavelengths_um[nearest] / design_um - 1) <= _NEAR_DESIGN:
        raise ValueError(
            f"the chip works at {1e3 * design_um:g} nm, and the nearest wavelength in {path} is "
            f"{1e3 * wavelengths_um[nearest]:.6g} nm; solve at the chip's, or check the file's unit"
        )
    inside = np.flatnonzero(np.isclose(_within_band(chip, wavelengths_um), wavelengths_um))
    picks = np.linspace(0, len(inside) - 1, min(len(inside), _BAND_POINTS)).round().astype(int)
    return [nearest, *(point for point in inside[picks].tolist() if point != nearest)]


def _within_band(chip: Chip, wavelengths_um: Real) -> Real:
    return np.clip(wavelengths_um, *chip.platform.process.wavelength_range_um)


def _misplaced_ports(matrix: Complex, order: Integers, ports: Integers) -> dict[int, str]:
    names, roles = port_names(len(matrix) // 2), np.argsort(order)
    return {
        number: names[roles[port]]
        for number, port in enumerate(ports.tolist(), 1)
        if roles[port] != port and np.abs(matrix[port]).max() > DARK
    }


def _order_faults(misplaced: dict[int, str], ports: Integers, count: int) -> list[str]:
    names, faults = port_names(count), []
    numbers = {names[port]: number for number, port in enumerate(ports.tolist(), 1)}
    for number, found in misplaced.items():
        meant, other = names[ports[number - 1]], numbers.get(found)
        if other is None or misplaced.get(other, meant) != meant:
            faults.append(f"port {number} ({meant}) behaves as {found}")
        elif number < other or other not in misplaced:  # the other may not have been lit
            pair = sorted([(number, meant), (other, found)])
            faults.append("ports {} ({}) and {} ({}) are swapped".format(*pair[0], *pair[1]))
    remedy = "number the starts by rising y, then the ends by rising y"
    return [f"{_listed(faults)}; {remedy}"] if faults else []


def _require_lit(path: Path, matrix: Complex, fed: Integers, ports: Integers) -> None:
    for guide in fed.tolist():
        if np.abs(matrix[len(matrix) // 2 :, guide]).max() <= DARK:
            raise ValueError(
                f"{path} has no light from port {ports.tolist().index(guide) + 1} (in{guide}) to "
                f"any end; the solver must light {', '.join(f'in{g}' for g in np.sort(fed))}"
            )


def _loss_faults(loss_db: Real, fed: Integers) -> list[str]:
    faults = []
    if loss_db.max() > _MAX_LOSS_DB:
        faults.append(
            f"in{fed[loss_db.argmax()]} loses {loss_db.max():.1f} dB, "
            f"and the limit is {_MAX_LOSS_DB:g} dB"
        )
    if loss_db.min() < -_MAX_GAIN_DB:
        faults.append(
            f"in{fed[loss_db.argmin()]} gains {-loss_db.min():.1f} dB, which a passive array "
            "cannot; check the file's format and how the solver normalises its modes"
        )
    return faults


def _trial_states(chip: Chip, X: ArrayLike | None) -> Numbers:
    """(S, L) amplitudes on the inputs."""
    if X is not None:
        return chip.input_amplitudes(X)
    encoding, rng = chip.encoding, np.random.default_rng(0)
    if encoding.training and (limits := encoding.training.feature_range) is not None:
        low, high = limits
        return chip.input_amplitudes(rng.uniform(low, high, (_SIMULATED_ROWS, len(low))))
    states = random_states(_SIMULATED_ROWS, encoding.n_inputs, rng, real=not encoding.is_complex)
    return normalised(states @ chip.input_matrix.T)


def _without_input_phases(fit: Alignment) -> Complex:
    return fit.columns * np.exp(-1j * fit.input_phases_rad)


def _effects(chip: Chip, columns: Complex) -> Complex:
    """(C, L, L) effects, without the loss that all inputs share."""
    return class_effects(columns, chip.readout) / max(np.sum(abs(columns) ** 2, 0).mean(), DARK**2)


def _power_error(chip: Chip, columns: Complex, transfer: Complex) -> float:
    return float(np.abs(np.linalg.eigvalsh(_effects(chip, columns) - chip.effects(transfer))).max())


def _compare(chip: Chip, columns: Complex, transfer: Complex, states: Numbers) -> Comparison:
    expected, found = (
        chip.classes[expectations(effects, states).argmax(axis=1)]
        for effects in (chip.effects(transfer), _effects(chip, columns))
    )
    return Comparison(_power_error(chip, columns, transfer), expected, found)


def _from_first(phases_rad: Real) -> Real:
    return np.angle(np.exp(1j * (phases_rad - phases_rad[0])))


def _listed(items: list[str]) -> str:
    more = [f"and {len(items) - _MOST_LISTED} more"] if len(items) > _MOST_LISTED else []
    return ", ".join(items[:_MOST_LISTED] + more)
