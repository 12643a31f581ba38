"""Calibrating a die while it is on the bench, through the user's own instruments."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from warnings import warn

import numpy as np
from numpy.typing import ArrayLike

from photonic_qcn.calibration.calibrator import calibrate
from photonic_qcn.calibration.diagnosis import FitError
from photonic_qcn.calibration.probe_design import heater_probes
from photonic_qcn.calibration.result import Calibration, Retrim
from photonic_qcn.calibration.screening import retrim_probes, usual_probes
from photonic_qcn.chip.device import Chip
from photonic_qcn.chip.input_stage import Drive, InputStage
from photonic_qcn.files.atomic import PathLike, read_text, write_text
from photonic_qcn.files.outputs import OverwriteError
from photonic_qcn.files.table import read_table, table_text
from photonic_qcn.lab import units
from photonic_qcn.lab.classifying import (
    ANOTHER_DIE_MISFIT,
    against_calibration,
    class_shares,
    misfits,
    stage_of,
)
from photonic_qcn.lab.heater_table import (
    drives_within_ratings,
    heater_columns,
    on_bench,
    resistance_columns,
)
from photonic_qcn.lab.probe_table import output_columns
from photonic_qcn.solver.arrays import Real

Measure = Callable[[Real], ArrayLike]

_GOOD_ENOUGH = 1.55  # the misfit of rows left out of the fit, over that of rows in it
_COMPARED_ROWS = 3  # that tell whether saved readings are of the die on the bench
_SAME_DIE_MISFIT = 0.05  # between two readings of one row; a noisier bench is measured for its own


@dataclass(frozen=True)
class Bench:
    """The user's instruments, behind the heaters' ratings."""

    measure: Measure
    stage: InputStage
    n_outputs: int
    unit: units.PowerUnit

    def read(self, drives: Real) -> Real:
        """(N,) linear powers for one row of drives (H,) in the stage's unit."""
        outputs = np.ravel(np.asarray(self.measure(drives.copy()), float))
        if outputs.shape != (self.n_outputs,):
            raise ValueError(
                f"measure() returned {outputs.size} numbers; it must return the power at each of "
                f"the {self.n_outputs} outputs"
            )
        return units.linear_powers(outputs, "what measure() returned", given=self.unit).values

    @contextmanager
    def switched_off_after(self) -> Iterator[None]:
        try:
            yield
        finally:
            self.measure(np.zeros(len(self.stage.heaters)))


@dataclass(frozen=True)
class LiveDie:
    """A calibrated die that is still on its bench.

    Attributes:
        calibration: The fit, as `calibrate` returns it.
        path: The table that holds every reading.
    """

    calibration: Calibration | Retrim
    path: Path
    bench: Bench

    @property
    def chip(self) -> Chip:
        """The calibrated chip, with its stage. Save it to use the die again."""
        return self.calibration.chip

    @property
    def n_readings(self) -> int:
        return len(self.calibration.goodness.fitted)

    def class_powers(self, X: ArrayLike) -> Real:
        """(S, C) each class's share of the light, measured for each row. It warns of a drift."""
        chip, stage = self.chip, self.bench.stage
        powers_mw = stage.powers_mw(chip.input_amplitudes(X))
        drives = drives_within_ratings(stage, powers_mw)
        with self.bench.switched_off_after():
            outputs = np.array([self.bench.read(row) for row in drives])
        shares = class_shares(chip, outputs)
        if (unread := np.isnan(shares).any(axis=1)).any():
            raise ValueError(
                f"row {unread.argmax()} gave no light, or a reading out of range; check the laser "
                "and the meter"
            )
        launched, numbers = stage.prepared(powers_mw), np.arange(len(drives))
        for note in against_calibration(chip, launched, outputs, "the bench", numbers):
            warn(note, stacklevel=2)
        return shares

    def predict(self, X: ArrayLike) -> np.ndarray:
        """(S,) the label that the die gives each row. The heaters are left off."""
        return self.chip.classes[self.class_powers(X).argmax(axis=1)]


def calibrate_die(
    chip: Chip,
    measure: Measure,
    *,
    stage: InputStage | None = None,
    drive: Drive | None = None,
    resistances_ohm: ArrayLike | None = None,
    max_total_mw: float | None = None,
    unit: str = "linear",
    path: PathLike | None = None,
    retrim: bool = False,
    max_readings: int | None = None,
    noise: float | None = None,
    X: ArrayLike | None = None,
    random_state: int = 0,
) -> LiveDie:
    """Measure a heater die until a fit predicts the readings that it leaves out.

    Every reading is saved as it comes, and a later call goes on from them if the die still gives
    them. The last call of `measure` has every drive at zero, also after an error or Ctrl-C.

    Args:
        chip: The designed chip or, for a re-trim, the calibrated one.
        measure: Sets the H heaters to the drives (H,), in the order M0, …, P0, …, waits for them
            to settle, and returns the powers (N,) at the outputs.
        stage: From `export_chip`, if the die is not the default one.
        drive: "power" in mW, "current" in mA or "voltage" in V. By default it is power, or what
            the chip was calibrated with.
        resistances_ohm: (H,) the heaters' cold resistances, if they were measured.
        max_total_mw: The most that all heaters may take at once.
        unit: Of what `measure` returns, if it is not linear: such as "dBm".
        path: The CSV for the readings. By default it is readings-1.csv, readings-2.csv or a later
            one in the current folder: this die's if there is one, and otherwise a new one.
        retrim: Refit only the offsets, efficiencies and gains, from about a dozen readings.
        max_readings: By default three times what `heater_probes` lists.
        noise, X, random_state: As for `calibrate`.

    Returns:
        The `calibration` and its `chip`; `predict(X)` labels rows through `measure`.

    Raises:
        FitError: If the readings cannot be explained. They stay in the file.

    Example:
        >>> die = pq.calibrate_die(chip, pq.VirtualDie.random(chip).measure)
        >>> bool(np.mean(die.predict(X) == chip.predict(X)) > 0.97)
        True
    """
    if retrim and not (chip.as_built and chip.as_built.stage and chip.as_built.stage.calibrated):
        raise ValueError("retrim=True needs the chip that an earlier calibration of the die gave")
    stage = stage_of(chip, drive=drive)[0] if retrim or stage is None else stage
    stage = on_bench(
        stage if retrim else stage.replace(calibrated=False),
        drive=drive,
        resistances_ohm=resistances_ohm,
        max_total_mw=max_total_mw,
    )
    usual = retrim_probes(stage) if retrim else usual_probes(stage)
    most = 3 * usual if max_readings is None else max_readings
    powers_mw = heater_probes(stage, most, np.random.default_rng(random_state), retrim=retrim)
    probes = drives_within_ratings(stage, powers_mw)
    bench = Bench(measure, stage, chip.n_guides, units.power_unit(unit, "unit="))

    with bench.switched_off_after():
        log = _Log.opened(bench, probes, path, "retrim" if retrim else "readings")
    wanted = usual if retrim else 6 * usual // 7
    while True:
        with bench.switched_off_after():  # so nothing is left hot while the fit runs
            for drives in probes[log.n_rows : wanted]:
                log.append(drives, bench.read(drives))
        is_last, wanted = log.n_rows >= most, max(wanted, log.n_rows) + max(4, usual // 7)
        try:
            found = calibrate(
                chip, log.path, stage=stage, retrim=retrim, noise=noise, X=X,
                random_state=random_state,
            )  # fmt: skip
        except FitError as error:
            if is_last or (log.n_rows >= usual and not error.goodness.needs_more_rows):
                raise
            continue
        assert isinstance(found, Calibration | Retrim)
        if is_last or retrim or found.goodness.left_out_growth < _GOOD_ENOUGH:
            fitted = Bench(measure, stage_of(found.chip)[0], chip.n_guides, bench.unit)
            return LiveDie(found, log.path, fitted)


class _Log:
    """The table of readings, which is whole on the disk after each row."""

    def __init__(self, bench: Bench, path: Path) -> None:
        self.bench, self.path = bench, path
        self.n_rows = len(read_table(path)) if path.exists() else 0

    @classmethod
    def opened(cls, bench: Bench, probes: Real, path: PathLike | None, stem: str) -> "_Log":
        """The file given, or the first numbered one that is this die's or is new."""
        fresh: list[Real] = []  # the first probes, read as soon as there is a file to compare
        paths = [Path(path)] if path else (Path(f"{stem}-{number}.csv") for number in count(1))
        for candidate in paths:
            if not candidate.exists():
                log = cls(bench, candidate)
                for drives, outputs in zip(probes, fresh, strict=False):
                    log.append(drives, outputs)
                return log
            if (reason := _why_not_resumable(bench, probes, candidate, fresh)) is None:
                return cls(bench, candidate)
        raise OverwriteError(f"{path} {reason}; give another path")

    def append(self, drives: Real, outputs: Real) -> None:
        header, row = table_text(_columns(self.bench, drives, outputs)).splitlines()
        above = read_text(self.path).rstrip() if self.n_rows else header
        write_text(self.path, f"{above}\n{row}\n")
        self.n_rows += 1


def _columns(bench: Bench, drives: Real, outputs: Real) -> dict[str, Real]:
    return (
        heater_columns(bench.stage, drives[None])
        | resistance_columns(bench.stage, 1)
        | output_columns(outputs[None], bench.unit.linear_name or "linear")
    )


def _why_not_resumable(bench: Bench, probes: Real, path: Path, fresh: list[Real]) -> str | None:
    names = list(_columns(bench, probes[0], np.zeros(bench.n_outputs)))
    try:
        table = read_table(path)
        values = table.numbers(names, allow_missing=True)[:_COMPARED_ROWS]
    except ValueError:
        return "is not a table of this die's heaters and outputs"
    drives, saved = values[:, : probes.shape[1]], values[:, -bench.n_outputs :]
    if table.columns != names or not np.allclose(drives, probes[: len(drives)]):
        return "was not begun by calibrate_die() with these settings"
    fresh += [bench.read(row) for row in probes[len(fresh) : len(saved)]]
    now = np.array(fresh[: len(saved)])
    change = float(np.median(misfits(saved, now)))
    if _SAME_DIE_MISFIT < change < ANOTHER_DIE_MISFIT:
        again = np.array([bench.read(row) for row in drives])
        change = 0 if change < 1.6 * np.median(misfits(again, now)) else change
    if change > _SAME_DIE_MISFIT:
        return "holds readings of another die, or of this one before it drifted"
    return None
