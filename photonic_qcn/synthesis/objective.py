"""The design objective: the POVM that a chip must match, on which states and through which ports.

Replacing each effect E_r by sE_r + F, with s > 0 and one F for all classes, changes no label. So
only the contrasts E_r − mean(E) are matched, up to a free scale s.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from photonic_qcn.models.costs import tie_weights
from photonic_qcn.models.encoding import without_wild_values
from photonic_qcn.models.measurement import Measurement
from photonic_qcn.solver.arrays import (
    Complex,
    Integers,
    Numbers,
    Real,
    class_effects,
    dagger,
    expectations,
    projectors,
    random_states,
)
from photonic_qcn.solver.optimise import minimise

_MAX_FREE_ELEMENTS = 8192  # the metric holds their square
_STATE_COUNT = 20_000  # measures an agreement of 99.5% to ±0.05 points
# Class powers are never known better than this, which makes a strong contrast worth having.
_POWER_NOISE = 0.0005
# A new row is expected near a known one: within these shares of its class's and table's spread.
_CLASS_JITTER, _TABLE_JITTER = 0.5, 0.15
_FITTING_REACH = 1.4  # the fit looks further out, so that it holds for the odd row too
# Even a very wide table says something about new rows, as its features may move together.
_LEAST_TRUST = 0.5
_TAIL_DOF = 5  # of Student's t: real features have heavier tails than a Gaussian


def columns_gradient(columns: Complex, readout: Real, gradient: Numbers) -> Complex:
    """From a Hermitian gradient (..., C, L, L) in the effects to the one in the columns."""
    return 2 * np.einsum("cn,...cnl->...nl", readout, columns[..., None, :, :] @ gradient)


class Packing:
    """Hermitian matrices (..., L, L) as the F real numbers that states can see of them.

    Re + Im holds a complex Hermitian matrix in L² numbers; a real one needs only a triangle.
    """

    def __init__(self, n_inputs: int, *, is_complex: bool) -> None:
        self._is_complex, self._n_inputs = is_complex, n_inputs
        self._rows, self._columns = rows, columns = np.triu_indices(n_inputs)
        self.size = n_inputs**2 if is_complex else len(rows)
        self._places = np.empty((n_inputs, n_inputs), np.int64)
        self._places[rows, columns] = self._places[columns, rows] = np.arange(len(rows))
        self._shares = (1 + np.eye(n_inputs)) / 2

    def pack(self, matrices: Numbers) -> Real:
        """(..., F)."""
        if self._is_complex:
            return (matrices.real + matrices.imag).reshape(*matrices.shape[:-2], -1)
        return matrices.real[..., self._rows, self._columns]

    def features(self, states: Numbers) -> Real:
        """(S, F) rows whose product with a packed effect is ψ†Eψ."""
        if self._is_complex:
            flat = projectors(states)
            return flat.real + flat.imag
        return (
            states[:, self._rows] * states[:, self._columns] * (2 - (self._rows == self._columns))
        )

    def gradient(self, packed: Real) -> Numbers:
        """From a gradient (..., F) in the packed numbers to the Hermitian one (..., L, L)."""
        if self._is_complex:
            square = packed.reshape(*packed.shape[:-1], self._n_inputs, self._n_inputs)
            return (square * (1 + 1j) + square.swapaxes(-1, -2) * (1 - 1j)) / 2
        return packed.take(self._places, axis=-1) * self._shares


def _contrast(effects: Numbers) -> Numbers:
    return effects - effects.mean(axis=-3, keepdims=True)


def nearby_states(
    target: Measurement, rows: Numbers, count: int, rng: np.random.Generator, reach: float = 1.0
) -> Numbers:
    """(count, L) states of simulated new rows, from the distribution behind `rows` (S, F).

    Each is a given row, moved by a share of its class's spread (times `reach`), then shrunk.
    """
    rows = without_wild_values(_sample(rows, count, rng))
    groups = target.class_powers(rows).argmax(axis=1)
    picks = rng.integers(len(rows), size=count)

    def noise(size: int, width: int) -> Numbers:
        return random_states(size, width, rng, real=not np.iscomplexobj(rows)) * np.sqrt(width)

    simulated = rows[picks] + _TABLE_JITTER * rows.std(axis=0) * noise(count, rows.shape[1])
    for group in np.unique(groups):
        members, chosen = rows[groups == group], groups[picks] == group
        spread = np.linalg.qr((members - members.mean(axis=0)) / np.sqrt(len(members)), mode="r")
        simulated[chosen] += reach * _CLASS_JITTER * noise(int(chosen.sum()), len(spread)) @ spread
    return target.encoding.encode(_shrunk_toward_independence(simulated, rows, rng))


def _shrunk_toward_independence(
    simulated: Numbers, rows: Numbers, rng: np.random.Generator
) -> Numbers:
    """x → mean + √(1 − λ) (x − mean) + √λ σ t, with λ drawn for each row and t for each feature.

    The encoding and the model were fitted to `rows`, chance correlations included, so new rows
    lie nearer the class boundaries and in other directions. This shrinks the covariance toward its
    diagonal by λ ~ Beta(1, trust). The law for the trust is empirical: it makes simulated and
    unseen rows change label about equally often, from 0.2 to 30 rows per feature.
    """
    centre, sigma = rows.mean(axis=0), rows.std(axis=0)
    rows_per_feature = len(rows) / max(int(np.count_nonzero(sigma)), 1)
    trust = max(0.8 * rows_per_feature**1.5, _LEAST_TRUST)
    shrinkage = rng.beta(1, trust, (len(simulated), 1))
    noise: Numbers = rng.standard_t(_TAIL_DOF, simulated.shape)
    if np.iscomplexobj(rows):
        noise = noise * np.exp(2j * np.pi * rng.random(simulated.shape))
    return (
        centre + np.sqrt(1 - shrinkage) * (simulated - centre) + np.sqrt(shrinkage) * sigma * noise
    )


@dataclass(frozen=True)
class Score:
    """How a chip's effects compare with the model's, on states left out of the fit.

    Attributes:
        scale: The s in E → sE + F.
        residual: Root-mean-square error of the class powers.
        agreement: Share of the states that get the model's label.
        row_agreement: The same share of the given rows, if there were any.
    """

    scale: float
    residual: float
    agreement: float
    row_agreement: float | None


class Objective:
    """The distance from a chip's effects to a model's, as a quadratic form.

    Without rows, every element of the effects counts alike. With rows, the distance is the error
    of the class powers on states near them, weighted toward states that are close to a tie.
    """

    def __init__(self, target: Measurement, rows: Numbers | None, rng: np.random.Generator) -> None:
        self.kind: Literal["effects", "powers"] = "effects" if rows is None else "powers"
        self.is_complex = target.encoding.is_complex
        self.n_classes, self.n_inputs, _ = target.effects.shape
        self.contrast = self._visible(_contrast(target.effects))
        if np.abs(self.contrast).max() < 1e-9:
            raise ValueError("the model gives every class the same power, so no chip can classify")

        free = self.n_classes * self.n_inputs**2 // (1 if self.is_complex else 2)
        if rows is not None and free > _MAX_FREE_ELEMENTS:
            raise ValueError(
                f"{self.n_inputs} inputs and {self.n_classes} classes have {free:,} elements to "
                f"match on rows and the limit is {_MAX_FREE_ELEMENTS:,}; "
                "train with fewer components"
            )

        self.row_states = None
        if rows is None:
            states = random_states(2 * _STATE_COUNT, self.n_inputs, rng, real=not self.is_complex)
        else:
            self.row_states = _checked_states(target, rows, rng)
            reaches = (_FITTING_REACH, 1.0)
            states = np.concatenate(
                [nearby_states(target, rows, _STATE_COUNT, rng, r) for r in reaches]
            )
        self.fitting_states, self._test_states = states[:_STATE_COUNT], states[_STATE_COUNT:]
        self._test_scores = expectations(self.contrast, self._test_states)
        self.packing = Packing(self.n_inputs, is_complex=self.is_complex)
        self._metric = None if rows is None else self._tie_metric(self.fitting_states)

        self._weighted_target = self._apply_metric(self.contrast)
        self._norm = np.vdot(self.contrast, self._weighted_target).real
        self._noise = _POWER_NOISE**2 * (self.n_inputs**2 if rows is None else 1)

    @property
    def guides_for_exact_match(self) -> int:
        """Enough for any effects: a guide carries one complex dimension of one, or two real."""
        return self.n_classes * (self.n_inputs if self.is_complex else (self.n_inputs + 1) // 2)

    def distance(self, columns: Complex, readout: Real) -> tuple[float, Complex]:
        """Squared relative distance at the best scale, and its gradient in the columns (N, L)."""
        chip = self._visible(_contrast(class_effects(columns, readout)))
        weighted = self._apply_metric(chip)
        overlap = np.vdot(chip, self._weighted_target).real
        # A chip with the classes reversed must count as far away, so the overlap keeps its sign.
        length = np.sqrt((np.vdot(chip, weighted).real + self._noise) * self._norm)
        gradient = (overlap * self._norm / length**2 * weighted - self._weighted_target) * (
            2 / length
        )
        return float(2 - 2 * overlap / length), columns_gradient(columns, readout, gradient)

    def score(self, columns: Complex, readout: Real) -> Score:
        chip = self._visible(_contrast(class_effects(columns, readout)))
        powers, wanted = expectations(chip, self._test_states), self._test_scores
        scale = float(np.vdot(powers, wanted) / np.vdot(wanted, wanted))
        residual = float(np.sqrt(np.mean(np.square(powers - scale * wanted))))
        on_rows = None
        if self.row_states is not None:
            states = self.row_states
            on_rows = _agreement(expectations(chip, states), expectations(self.contrast, states))
        return Score(scale, residual, agreement=_agreement(powers, wanted), row_agreement=on_rows)

    def _visible(self, effects: Numbers) -> Numbers:
        """Real states cannot see an effect's imaginary part."""
        return effects if self.is_complex else effects.real

    def _apply_metric(self, contrasts: Numbers) -> Numbers:
        """The metric applied to Hermitian matrices (C, L, L)."""
        if self._metric is None:
            return contrasts
        flat = self._metric @ self.packing.pack(contrasts).ravel()
        return self.packing.gradient(flat.reshape(self.n_classes, -1))

    def _tie_metric(self, states: Numbers) -> Real:
        """Mean of (error of the winner's lead over another class)² / (lead² + a small lead²)."""
        powers = expectations(self.contrast, states)
        winners, weights = powers.argmax(axis=1), tie_weights(powers, of_median=0.1, of_mean=1e-3)
        size = self.packing.size
        metric = np.zeros((self.n_classes, size, self.n_classes, size))
        for winner in np.unique(winners):
            features = self.packing.features(states[winners == winner])
            for other in set(range(self.n_classes)) - {winner}:
                scaled = features * np.sqrt(weights[winners == winner, other, None])
                block = scaled.T @ scaled
                for a, b in ((winner, other), (other, winner)):
                    metric[a, :, a] += block
                    metric[a, :, b] -= block
        return metric.reshape(self.n_classes * size, -1)


def _sample(rows: Numbers, most: int, rng: np.random.Generator) -> Numbers:
    return rows[rng.choice(len(rows), most, replace=False)] if len(rows) > most else rows


def _checked_states(target: Measurement, rows: Numbers, rng: np.random.Generator) -> Numbers:
    """The states of the rows, or of a sample of them."""
    rows = _sample(rows, _STATE_COUNT, rng)
    if len(np.unique(target.class_powers(rows).argmax(axis=1))) < 2:
        raise ValueError(
            f"the model gives all {len(rows)} rows one label, so a chip for them would classify "
            "nothing; give the whole training table, or train on features that tell the classes "
            "apart"
        )
    return target.encoding.encode(rows)


def _agreement(powers: Real, wanted: Real) -> float:
    """Where the model itself is tied, either label is the model's."""
    chosen = np.take_along_axis(wanted, powers.argmax(axis=1)[:, None], axis=1)[:, 0]
    return float(np.mean(chosen >= wanted.max(axis=1) - 1e-12))


@dataclass(frozen=True)
class Ports:
    """Where the inputs enter an array, and the class that each of its outputs counts for."""

    input_guides: Integers  # (L,)
    readout: Real  # (C, N), a single 1 in each column

    @property
    def n_guides(self) -> int:
        return self.readout.shape[1]


def assign_ports(objective: Objective, n_guides: int) -> tuple[Ports, Complex]:
    """Give each class a guide for each strong direction of its effect, spread across the array.

    Also returns columns (N, L) that realise those directions.
    """
    strongest = 1 / (objective.n_classes * -np.linalg.eigvalsh(objective.contrast).min())
    values, vectors = np.linalg.eigh(
        np.eye(objective.n_inputs) / objective.n_classes + strongest * objective.contrast
    )
    values, vectors = values[:, ::-1].clip(1e-9), vectors[:, :, ::-1]
    # Each class's first guide comes before any class's second. Near a tie the weak directions count
    # too, so a match on rows deals all its guides out in such rounds.
    rank = np.arange(objective.n_inputs)
    rounds = rank if objective.kind == "powers" else np.minimum(rank, 1)
    priority = values - 2 * rounds
    chosen = np.argsort(-priority.ravel(), kind="stable")[np.arange(n_guides) % values.size]
    classes, ranks = np.divmod(chosen, objective.n_inputs)
    places = np.empty(n_guides)
    for label in range(objective.n_classes):
        members = classes == label
        places[members] = (np.arange(members.sum()) + 0.5) / members.sum()
    order = np.lexsort((classes, places))
    classes, ranks = classes[order], ranks[order]
    columns = np.sqrt(values[classes, ranks, None]) * vectors[classes, :, ranks].conj()
    inputs = ((np.arange(objective.n_inputs) + 0.5) * n_guides / objective.n_inputs).astype(
        np.int64
    )
    return Ports(inputs, np.eye(objective.n_classes)[:, classes].copy()), columns.astype(complex)


def ideal_score(objective: Objective, n_guides: int, rng: np.random.Generator) -> Score:
    """The score of the best lossless N-port, which no array of N guides can beat."""
    ports, start = assign_ports(objective, n_guides)

    def isometry(flat: Real) -> tuple[Complex, Complex, Real, Complex]:
        left, stretch, right = np.linalg.svd(flat.view(complex).reshape(start.shape), False)
        return left @ right, left, stretch, right

    def cost(flat: Real) -> tuple[float, Real]:
        columns, left, stretch, right = isometry(flat)
        value, gradient = objective.distance(columns, ports.readout)
        turned = gradient @ dagger(right)
        inside = dagger(left) @ turned
        rotation = (inside - dagger(inside)) / (stretch[:, None] + stretch)
        in_start = (left @ rotation + (turned - left @ inside) / stretch) @ right
        return np.log(value), in_start.view(float).ravel() / value

    flat = start.view(float).ravel() + 0.1 * rng.standard_normal(2 * start.size)
    best = minimise(cost, flat, max_iter=400, ftol=1e-5).parameters
    return objective.score(isometry(best)[0], ports.readout)
