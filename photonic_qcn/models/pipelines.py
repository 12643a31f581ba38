"""A fitted scikit-learn `Pipeline` as one model: its linear steps are folded into the encoding."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from photonic_qcn import lazy
from photonic_qcn.models.encoding import Encoding
from photonic_qcn.solver.arrays import Real

_AFFINE_STEPS = {
    "LinearDiscriminantAnalysis",
    "MaxAbsScaler",
    "MinMaxScaler",
    "PCA",
    "RobustScaler",
    "StandardScaler",
    "TruncatedSVD",
}
_PROBE = 2.0**80  # dwarfs any feature's mean, so that the differences keep every digit
_PROBED_FEATURES = 256  # at a time


def is_pipeline(model: object) -> bool:
    """Known by its steps, so that asking imports no scikit-learn."""
    return hasattr(model, "named_steps")


def final_step(model: Any) -> Any:
    """A pipeline's classifier; anything else is returned as it is."""
    return final_step(model.steps[-1][1]) if is_pipeline(model) else model


def folded_encoding(pipeline: Any, encoding: Encoding) -> Encoding:
    """The encoding that takes the pipeline's own rows, given that of its final step."""
    steps = _steps(pipeline)[:-1]
    if not steps:
        return encoding
    for step in steps:
        if not _is_affine(step):
            raise _not_foldable(f"its step {type(step).__name__} is not linear")
    if encoding.powers is not None or encoding.fills is not None:
        raise _not_foldable("its classifier fills gaps or takes polynomial features")

    width = steps[0].n_features_in_
    at_zero = _through(steps, np.zeros((1, width)))[0]
    blocks = [
        _through(steps, _PROBE * np.eye(min(_PROBED_FEATURES, width - start), width, start))
        for start in range(0, width, _PROBED_FEATURES)
    ]
    slopes = (np.vstack(blocks) - at_zero) / _PROBE
    centre = np.linalg.lstsq(slopes.T, encoding.centre - at_zero)[0]
    missed = _through(steps, centre[None])[0] - encoding.centre
    return encoding.replace(
        centre=centre,
        matrix=slopes @ encoding.matrix,
        offset=encoding.offset + missed @ encoding.matrix,
        feature_names=tuple(getattr(steps[0], "feature_names_in_", ())) or None,
        training=None,  # it describes the transformed rows
    )


def _steps(model: Any) -> list[Any]:
    if not is_pipeline(model):
        return [] if model in (None, "passthrough") else [model]
    return [inner for _, step in model.steps for inner in _steps(step)]


def _is_affine(step: Any) -> bool:
    if isinstance(step, lazy.sklearn.feature_selection.SelectorMixin):
        return True
    kind = type(step)
    is_listed = kind.__module__.startswith("sklearn.") and kind.__name__ in _AFFINE_STEPS
    return is_listed and not getattr(step, "clip", False)


def _through(steps: Sequence[Any], rows: Real) -> Real:
    for step in steps:
        names = getattr(step, "feature_names_in_", None)
        table = rows if names is None else lazy.pandas.DataFrame(rows, columns=names)
        rows = np.asarray(step.transform(table), float)
    return rows


def _not_foldable(reason: str) -> ValueError:
    return ValueError(
        f"a chip cannot hold this pipeline, as {reason}. Keep the steps before it on the computer: "
        "chip = design(pipeline[-1], X=pipeline[:-1].transform(X)), and then "
        "chip.predict(pipeline[:-1].transform(rows)). Or fit the classifier alone on the data "
        "frame: it scales numbers, encodes categories and fills gaps itself"
    )
