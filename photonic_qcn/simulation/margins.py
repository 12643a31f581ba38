"""`tolerance`: every sweep of a chip or a model, and a chip's yield."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from photonic_qcn.chip.device import Chip
from photonic_qcn.files.table import write_table
from photonic_qcn.models.measurement import Model
from photonic_qcn.simulation.disturbances import quantities
from photonic_qcn.simulation.engines import Sites
from photonic_qcn.simulation.monte_carlo import (
    FEW_DRAWS,
    MonteCarlo,
    Routes,
    Yield,
    route_phase_rad,
)
from photonic_qcn.simulation.photons import IDEAL_DETECTOR, Detector
from photonic_qcn.simulation.sweeps import (
    ALLOWED_DROP,
    EvaluationSet,
    Sweep,
    checked_values,
    evaluation_set,
    run_sweep,
)
from photonic_qcn.solver.parallel import Workers
from photonic_qcn.waveguides.process import Variation

NOISE_CORRELATION_UM = 1.0  # assumed: no foundry publishes one
_ARRAY_ALONE = (
    "these limits leave out the input stage, whose phases also drift; calibrate a die at the "
    "wavelength of use, and re-trim it after a change of temperature"
)
_LISTED_VALUES = 6  # a sweep this short, with its nominal value, is printed value by value


@dataclass(frozen=True)
class Tolerance:
    """Simulated tolerance of one chip or model.

    Attributes:
        calibrated: A chip's yield after each copy is calibrated: the figure for a tape-out.
        fabrication: Its yield with the array as built, if the inputs arrive with the right phases.
        untrimmed: The same with the routes' phase errors left in too, if routes were given.
    """

    evaluation: EvaluationSet
    sweeps: dict[str, Sweep]
    calibrated: Yield | None = None
    fabrication: Yield | None = None
    untrimmed: Yield | None = None

    def facts(self) -> list[tuple[str, str]]:
        """The limits, in words."""
        facts = [*self.yield_facts(), ("Scored on", self.evaluation.describe())]
        for sweep in self.sweeps.values():
            facts.append((sweep.title, sweep.describe()))
            if len(sweep.values) <= _LISTED_VALUES:
                facts += sweep.cost_facts()
        if self.sweeps.keys() & {"bandwidth", "wavelength", "temperature"}:
            facts.append(("Array alone", _ARRAY_ALONE))
        if sampled := self.fabrication or self.calibrated:
            facts.append(("Variation", sampled.variation.describe()))
        if self.calibrated and self.calibrated.calibration:
            facts.append(("Calibration assumed", self.calibrated.calibration.describe()))
        return facts

    def yield_facts(self) -> list[tuple[str, str]]:
        """The yield after calibration, then as built."""
        yields = {"Yield, calibrated": self.calibrated, "Yield, as built": self.fabrication}
        return [(name, found.describe()) for name, found in yields.items() if found]

    def write_tables(self, folder: Path) -> None:
        """A CSV for each sweep, and two of the sampled chips' accuracies."""

        for name, sweep in self.sweeps.items():
            unit = sweep.unit.replace("/", " per ").replace(" ", "_")
            columns: dict[str, Any] = {f"{name}_{unit}": sweep.values}
            for score, points in (sweep.scores | {"accuracy_lost": sweep.costs}).items():
                columns[score] = [point.value for point in points]
                columns[f"{score}_low"] = [point.low for point in points]
                columns[f"{score}_high"] = [point.high for point in points]
            if other := sweep.equivalent:
                heading = f"{other.title} {other.unit}".lower().replace(" ", "_")
                columns[heading] = other.of(sweep.values)
            write_table(folder / f"{sweep.file_stem}.csv", columns)
        if self.fabrication:
            accuracies = self.fabrication.accuracies
            columns = {"draw": np.arange(len(accuracies)), "accuracy": accuracies}
            if self.untrimmed:
                columns["accuracy_untrimmed"] = self.untrimmed.accuracies
            write_table(folder / "yield.csv", columns)
        if self.calibrated:
            accuracies = self.calibrated.accuracies
            columns = {"draw": np.arange(len(accuracies)), "accuracy": accuracies}
            write_table(folder / "yield_calibrated.csv", columns)


def tolerance(
    subject: Model | Chip,
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    sweeps: Mapping[str, ArrayLike | None] | None = None,
    drop: float = ALLOWED_DROP,
    draws: int | None = None,
    calibrated_draws: int | None = None,
    variation: Variation | None = None,
    routes: Routes | None = None,
    dephased_sites: Sites | None = None,
    noise_correlation_um: float = NOISE_CORRELATION_UM,
    photons: float = 1000,
    detector: Detector = IDEAL_DETECTOR,
    random_state: int = 0,
    n_jobs: int = -1,
    scheduler: str | None = None,
) -> Tolerance:
    """How much disturbance a chip, a fitted model or a network survives.

    Args:
        X: (S, F) rows to score on; held-out ones give an honest figure. At most 5,000 are used.
        y: Their labels. Without them the undisturbed model's labels stand in.
        sweeps: The sweeps to run, each with its values or None for the default; all by default.
            A chip has "dephasing" (per mm), "width_noise" (nm rms), "bandwidth" (nm at half
            maximum), "loss" (dB/cm), "wavelength" (nm) and "temperature" (K of change). A network
            has "dephasing" and "loss", and a lattice "dephasing", in units of the mean hopping.
        drop: The fall in accuracy, as a share, that sets each sweep's limit.
        draws: Simulated builds for a chip's yield as built: 1,000, 200 for a very large array,
            and none for a chip that has been calibrated.
        calibrated_draws: Those for its yield after calibration: 200, or `draws` if that is fewer.
        variation: Their spread, if not the platform's.
        routes: A die's input stage, for `.untrimmed`: the yield with no calibration at all.
        dephased_sites: Whether a network's dephasing is on its "hidden" sites or on "all".
        noise_correlation_um: The distance along a guide over which its width noise stays alike.
        photons: Photons launched per decision in a chip's loss sweep.
        detector: What counts them.
        random_state: One seed gives one result, however many workers there are.
        n_jobs: Local threads; −1 uses every core.
        scheduler: The address of a dask.distributed scheduler to run on instead.

    Returns:
        `.sweeps` by name, each with its `.values`, `.scores`, `.costs` and `.limits`, which
        `.lower` and `.upper` give with intervals; the yields `.calibrated` and `.fabrication` (as
        built); and `.facts()`, which puts them in words.

    Example:
        >>> study = pq.tolerance(chip, X, y, sweeps={"wavelength": [1540, 1560]}, draws=0)
        >>> study.sweeps["wavelength"].values
        array([1540., 1550., 1560.])
    """
    if not 0 <= drop < 1:
        raise ValueError(f"the drop must be from 0 to under 100 points, got {100 * drop:g}")
    if detector != IDEAL_DETECTOR and not isinstance(subject, Chip):
        raise ValueError("a detector counts a chip's photons; give a chip, or leave it out")
    evaluation, workers = evaluation_set(subject, X, y, random_state), Workers(n_jobs, scheduler)
    known = quantities(
        subject,
        evaluation.rows,
        dephased_sites=dephased_sites,
        noise_correlation_um=noise_correlation_um,
        photons=photons,
        detector=detector,
        seed=random_state,
    )
    wanted = dict.fromkeys(known) if sweeps is None else sweeps
    if unknown := sorted(wanted.keys() - known.keys()):
        raise ValueError(f"there is no {unknown[0]} sweep for this; choose from {', '.join(known)}")
    swept = {name: known[name]() for name in wanted}
    values = {name: checked_values(name, swept[name], given) for name, given in wanted.items()}

    yields: dict[str, Yield] = {}
    if isinstance(subject, Chip):
        builds = MonteCarlo(subject, evaluation, variation, seed=random_state, workers=workers)
        yields = _yields(subject, builds, draws, calibrated_draws, routes)
    elif draws or calibrated_draws:
        raise ValueError("draws are simulated builds of a chip; give a chip, or leave them out")
    if variation and not yields:
        raise ValueError("fabrication error needs simulated builds of a chip; ask for some draws")
    if not (values or yields):
        raise ValueError("there is nothing to study; ask for a sweep, or for draws of a chip")
    results = {
        name: run_sweep(name, swept[name], points, evaluation, drop, random_state, workers)
        for name, points in values.items()
    }
    return Tolerance(evaluation, results, **yields)


def _yields(
    chip: Chip,
    builds: MonteCarlo,
    draws: int | None,
    calibrated_draws: int | None,
    routes: Routes | None,
) -> dict[str, Yield]:
    """The yields that were asked for, under their names in `Tolerance`."""
    if chip.as_built and calibrated_draws:
        raise ValueError("this chip is calibrated already; for calibrated_draws=, give its design")
    if draws is None:
        draws = 0 if chip.as_built else builds.usual_draws
    if calibrated_draws is None:
        calibrated_draws = 0 if chip.as_built else min(draws, FEW_DRAWS)
    yields = {}
    if draws:
        yields["fabrication"] = builds.as_built(draws)
    if draws and routes:
        yields["untrimmed"] = builds.as_built(draws, route_phase_rad(routes, builds.variation))
    if calibrated_draws:
        yields["calibrated"] = builds.calibrated(calibrated_draws)
    return yields
