"""How few inputs and sites a lattice needs, and how its features make the most of them.

Each is a guide whose error in width costs yield, so a lattice takes more of them only where they
buy accuracy. The yardstick is a QCN, which has every hopping free and trains in milliseconds.
"""

from collections.abc import Sequence

import numpy as np

from photonic_qcn.models.encoding import (
    AUTO_COMPONENTS,
    Components,
    Encoding,
    EncodingName,
    fit_encoding,
    without_wild_values,
)
from photonic_qcn.models.lattice_training import LONG, SHORT, Limits, Objective, Trained, train
from photonic_qcn.models.qcn import QCNClassifier
from photonic_qcn.solver.arrays import Integers, Numbers, expectations

MAX_SITES = 64  # as many guides as `design` draws by default
_MORE_COMPONENTS = (0, 1, 2, 4, 7, 11)  # beyond the C − 1 directions that part the classes' means
_MORE_SITES = (2, 3, 5)  # beyond the inputs plus the classes
_NEAR_ENOUGH = 0.01  # in accuracy; two rows are allowed on top, for chance in small tables
_WORTHWHILE_SHARE = 0.95  # of the cost, which a larger lattice must get under
_ERROR_MARGIN = 2.0  # yield is lost on the worst builds, which a mean over usual ones hardly feels
_FOLDS, _MOST_ROWS = 3, 2000
# Of the usual ridge. With so few directions kept, no other makes up for one that it has bent.
_SHRINKAGE = 0.1
_EVEN_SHARE = 0.1  # of the rows' weights, and of their covariance; it bounds the stretch


def lattice_encoding(
    name: EncodingName,
    rows: Numbers,
    labels: Integers,
    n_components: Components,
    rng: np.random.Generator,
) -> Encoding:
    """The encoding with few features, stretched where the classes meet if it has a bias."""
    if n_components == "auto" and name != "raw":
        n_components = fewest_components(name, rows, labels, rng)
    encoding = fit_encoding(name, rows, labels, n_components, shrinkage=_SHRINKAGE)
    return stretched_at_ties(encoding, rows, labels, rng) if name == "bias" else encoding


def stretched_at_ties(
    encoding: Encoding, rows: Numbers, labels: Integers, rng: np.random.Generator
) -> Encoding:
    """Centre and whiten the features on the rows that are nearest to a tie.

    Fabrication turns a boundary between classes by an angle in the space of states. This spreads
    the rows near it over wider angles, so fewer change sides. Being affine, it loses no boundary.
    """
    sample = np.concatenate(_sample(labels, rng))
    states, bulk = encoding.encode(rows[sample]), without_wild_values(rows[sample])
    doubts = 1 - _free_network(states, labels[sample], rng).predict_proba(states).max(axis=1)
    doubts += 1e-12
    weights = (1 - _EVEN_SHARE) * doubts / doubts.sum() + _EVEN_SHARE / len(doubts)
    centre, directions = weights @ bulk, encoding.matrix[:, :-1]
    features = (bulk - centre) @ directions
    variances, axes = np.linalg.eigh(features.T * weights @ features)
    if variances.sum() <= 0:
        return encoding
    squares = (1 - _EVEN_SHARE) * len(variances) * variances + _EVEN_SHARE * variances.sum()
    whitened = directions @ (axes / np.sqrt(squares)) @ axes.T
    return encoding.replace(centre=centre, matrix=np.c_[whitened, encoding.matrix[:, -1]])


def fewest_components(
    encoding: EncodingName, rows: Numbers, labels: Integers, rng: np.random.Generator
) -> int:
    """The fewest directions on which a QCN validates about as well as on any number of them."""
    most = min(rows.shape[1], AUTO_COMPONENTS)
    counts = sorted({min(int(labels.max()) + more, most) for more in _MORE_COMPONENTS})
    firsts, others = _sample(labels, rng)
    if len(counts) == 1 or len(others) < _FOLDS:
        return counts[-1]
    missed, spare = np.zeros(len(counts)), _spare_rows(len(others))
    for index, count in enumerate(counts):
        for left_out in np.array_split(others, _FOLDS):
            kept = np.r_[firsts, np.setdiff1d(others, left_out)]
            reduced = fit_encoding(encoding, rows[kept], labels[kept], count, shrinkage=_SHRINKAGE)
            states = reduced.encode(rows[np.r_[kept, left_out]])
            free = _free_network(states[: len(kept)], labels[kept], rng)
            missed[index] += np.sum(free.predict(states[len(kept) :]) != labels[left_out])
        if missed[0] <= spare:  # no other count can do so much better
            return counts[0]
    return counts[np.argmax(missed <= missed.min() + spare)]


def site_counts(n_inputs: int, n_classes: int) -> list[int]:
    """The sizes to try, in order."""
    return sorted({min(n_inputs + n_classes + more, MAX_SITES) for more in _MORE_SITES})


def smallest_lattice(
    states: Numbers,
    labels: Integers,
    sizes: Sequence[int],
    limits: Limits,
    rng: np.random.Generator,
) -> Trained:
    """Go up the sizes while the lattice falls short of a QCN on these rows; keep those that pay.

    The smallest is first trained short, and under more than the platform's errors. That buys yield
    on an easy task and costs accuracy on a hard one, so it is kept only if it does not fall short.
    """
    sample = np.concatenate(_sample(labels, rng))
    free = _free_network(states[sample], labels[sample], rng)
    wanted = np.sum(free.predict(states) == labels) - _spare_rows(len(labels))

    def is_enough(trained: Trained) -> bool:
        found = expectations(trained.lattice.effects(), states).argmax(axis=1)
        return bool(np.sum(found == labels) >= wanted)

    sturdy = train(
        Objective(states, labels, sizes[0], limits.with_errors(_ERROR_MARGIN), SHORT), rng
    )
    if is_enough(sturdy):
        return sturdy
    best = train(Objective(states, labels, sizes[0], limits, LONG), rng)
    for n_sites in sizes[1:]:
        if is_enough(best):
            break
        grown = train(Objective(states, labels, n_sites, limits, LONG), rng)
        if grown.cost < _WORTHWHILE_SHARE * best.cost:
            best = grown
    return best


def _spare_rows(count: int) -> float:
    return 2 + _NEAR_ENOUGH * count


def _sample(labels: Integers, rng: np.random.Generator) -> tuple[Integers, Integers]:
    """One row of each class, however rare, and a shuffled sample of the other rows."""
    firsts = np.unique(labels, return_index=True)[1]
    return firsts, rng.permutation(np.setdiff1d(np.arange(len(labels)), firsts))[:_MOST_ROWS]


def _free_network(states: Numbers, labels: Integers, rng: np.random.Generator) -> QCNClassifier:
    return QCNClassifier(encoding="raw", random_state=rng).fit(states, labels)
