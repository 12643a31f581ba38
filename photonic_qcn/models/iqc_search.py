"""Randomised search over σ_Q, through scikit-learn."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import BaseCrossValidator, RandomizedSearchCV, StratifiedKFold
from sklearn.utils import check_random_state

from photonic_qcn.models.iqc import IQCClassifier
from photonic_qcn.models.iqc_qubits import SigmaWeights, polar

Family = Literal["integer", "real", "polar"]


@dataclass(frozen=True)
class SigmaDistribution:
    """One of the paper's families of σ_Q, as a distribution that scikit-learn can sample.

    - "integer": whole weights from 0 to 15. Y's is at least 1, or p₁ could never pass 1/2.
    - "real": weights from 0 to 1.
    - "polar": r from 0 to 1, θ and φ from 0 to π.
    """

    family: Family

    def __post_init__(self) -> None:
        if self.family not in get_args(Family):
            raise ValueError(f"family must be one of {list(get_args(Family))}, got {self.family!r}")

    def rvs(self, random_state: int | np.random.RandomState | None = None) -> SigmaWeights:
        rng = check_random_state(random_state)
        if self.family == "polar":
            return polar(*rng.uniform(0, [1, np.pi, np.pi]))
        weights = rng.randint([0, 1, 0, 0], 16) if self.family == "integer" else rng.random(4)
        return tuple(weights.astype(float).tolist())


def sigma_q_search(
    model: IQCClassifier,
    family: Family = "real",
    n_iter: int = 100,
    *,
    random_state: int | None = 0,
    cv: int | BaseCrossValidator | Iterable[tuple[ArrayLike, ArrayLike]] | None = None,
    scoring: str | Callable[..., float] | None = None,
    n_jobs: int | None = None,
    refit: bool = True,
    return_train_score: bool = False,
    verbose: int = 0,
) -> RandomizedSearchCV:
    """A search over `n_iter` draws of σ_Q from one family.

    The keywords are those of `RandomizedSearchCV`, and its `set_params` reaches the rest. `cv` is
    by default a shuffled, stratified 10-fold split.

    Returns:
        The unfitted search.

    Example:
        >>> search = sigma_q_search(pq.IQCClassifier("amplitude"), "polar", 2, cv=2).fit(X, y)
        >>> len(search.best_params_["sigma_q"])
        4
    """
    return RandomizedSearchCV(
        model,
        {"sigma_q": SigmaDistribution(family)},
        n_iter=n_iter,
        random_state=random_state,
        cv=StratifiedKFold(10, shuffle=True, random_state=random_state) if cv is None else cv,
        scoring=scoring,
        n_jobs=n_jobs,
        refit=refit,
        return_train_score=return_train_score,
        verbose=verbose,
    )
