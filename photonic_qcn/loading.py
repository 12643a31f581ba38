"""Opening a saved chip, classifier or network, whichever a file holds."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeAlias

import photonic_qcn as pq
from photonic_qcn import lazy
from photonic_qcn.files.atomic import PathLike

Estimator: TypeAlias = "pq.QCNClassifier | pq.LatticeClassifier | pq.IQCClassifier"
SavedModel: TypeAlias = "Estimator | pq.Network"
Labeller: TypeAlias = "pq.Chip | SavedModel | lazy.SavedQCN"

_MODEL_KINDS = ("qcn-model", "lattice-model", "iqc-model", "network")


def load(path: PathLike) -> pq.Chip | SavedModel:
    """Open a saved chip, classifier or network.

    Returns:
        A `Chip`, a fitted `QCNClassifier`, `LatticeClassifier` or `IQCClassifier`, or a `Network`.

    Example:
        >>> pq.load("chip.json").n_guides
        9
    """
    kind, body = lazy.read_document(path, "chip", *_MODEL_KINDS)
    return lazy.load_chip(path) if kind == "chip" else _model_from(kind, body, path)


def load_model(path: PathLike) -> SavedModel:
    """Like `load`, but a chip is refused."""
    return _model_from(*lazy.read_document(path, *_MODEL_KINDS), path)


def load_to_label(path: PathLike) -> Labeller:
    """Like `load`, but a QCN can only label rows, and opens in half the time."""
    kind, body = lazy.read_document(path, "chip", *_MODEL_KINDS)
    return lazy.SavedQCN.from_fields(body, path) if kind == "qcn-model" else load(path)


def _model_from(kind: str, body: Mapping[str, object], path: PathLike) -> SavedModel:
    if kind == "network":
        return pq.Network.from_record(lazy.parse(lazy.NetworkRecord, body, path))
    if kind == "lattice-model":
        return pq.LatticeClassifier.from_record(lazy.parse(lazy.LatticeRecord, body, path))
    if kind == "iqc-model":
        return pq.IQCClassifier.from_record(lazy.parse(lazy.IQCRecord, body, path))
    return pq.QCNClassifier.from_record(lazy.parse(lazy.QCNRecord, body, path))
