"""A lattice as a scikit-learn classifier."""

from typing import Literal, Self, get_args

import numpy as np
from numpy.typing import ArrayLike
from pydantic import model_validator
from sklearn.utils.validation import check_is_fitted

from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.documents import Array, write_document
from photonic_qcn.models.encoding import Components, Encoding, EncodingName
from photonic_qcn.models.estimator import Classifier, EstimatorRecord
from photonic_qcn.models.lattice import Lattice
from photonic_qcn.models.lattice_sizing import (
    MAX_SITES,
    lattice_encoding,
    site_counts,
    smallest_lattice,
)
from photonic_qcn.models.lattice_training import GAIN, Limits
from photonic_qcn.models.measurement import Measurement
from photonic_qcn.solver.arrays import Integers, Numbers, Real, expectations, single_threaded
from photonic_qcn.waveguides.platform import Platform, load_platform


class LatticeRecord(EstimatorRecord):
    """A fitted `LatticeClassifier` as it is saved."""

    encoding: Encoding
    lattice: Lattice
    loss_curve: Array
    platform: Platform

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        self.require_valid(LatticeClassifier(), self.encoding)
        self.lattice.require_ports(self.encoding.n_inputs, len(self.classes))
        return self


class LatticeClassifier(Classifier):
    """A Hamiltonian that a row of guides holds site by site, trained under fabrication error.

    A row's state ψ is launched on the input sites and evolves by exp(−iHℓ). Every site ends in a
    detector of one class, and the class with the most light wins. `design` then draws one guide
    for each site.

    Args:
        n_sites: "auto" starts from the inputs plus the classes plus two. It tries up to three more
            while the lattice falls short of a `QCNClassifier` on the training rows.
        platform: A built-in platform's name, a platform's TOML file, or a `Platform`. It sets
            the range of the hoppings and on-site energies, and the fabrication error.
        encoding: "bias" for ordinary tables, whose features are then stretched where the classes
            meet. "paper" maps features to [−1, 1] without a bias. "raw" is for rows that are
            states, real or complex.
        n_components: Reduce the features to this many directions. Each costs a guide, so
            "auto" takes the fewest that validate within a point of the best. None keeps all.
        random_state: Seed.

    Attributes:
        hamiltonian_: (n, n) H in rad/µm, with the sites by rising y.
        length_um_: ℓ. The chip is longer, as its guides must fan in and out.
        input_sites_: (L,) the site of each input.
        site_classes_: (n,) the label that each site's detector counts for.
        lattice_: All of these as a `Lattice`, with the launch phases.
        platform_: The `Platform` that it was trained for.
        encoding_: The fitted `Encoding`, with any feature reduction.
        loss_curve_: The cost after each step, on that step's rows and fabrication errors.

    Example:
        >>> lattice = pq.LatticeClassifier(random_state=0).fit(X, y)
        >>> lattice.hamiltonian_.shape
        (8, 8)
        >>> lattice.score(X, y) > 0.95
        True
    """

    def __init__(
        self,
        n_sites: int | Literal["auto"] = "auto",
        *,
        platform: Platform | PathLike = "sin300",
        encoding: EncodingName = "bias",
        n_components: Components = "auto",
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
    ) -> None:
        self.n_sites = n_sites
        self.platform = platform
        self.encoding = encoding
        self.n_components = n_components
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train on rows X (S, F) and labels y (S,)."""
        self._check_settings()
        rows, labels = self._training_rows(X, y)
        self.platform_, rng = load_platform(self.platform), self._generator()
        with single_threaded():
            encoding = lattice_encoding(self.encoding, rows, labels, self.n_components, rng)
            encoding = self._with_training_table(encoding, X, y, rows)
            sizes, limits = self._sizes(encoding.n_inputs), Limits.of(self.platform_)
            trained = smallest_lattice(encoding.encode(rows), labels, sizes, limits, rng)
        self.lattice_, self.loss_curve_ = trained.lattice, trained.curve
        self.encoding_ = encoding
        return self

    @property
    def hamiltonian_(self) -> Real:
        return self.lattice_.hamiltonian

    @property
    def length_um_(self) -> float:
        return self.lattice_.length_um

    @property
    def input_sites_(self) -> Integers:
        return self.lattice_.input_sites

    @property
    def site_classes_(self) -> Numbers:
        return self.classes_[self.lattice_.site_classes]

    def encode(self, X: ArrayLike) -> Numbers:
        """(S, L) states that the rows are loaded as, before the launch phases."""
        rows = self._rows(X)
        return self.encoding_.encode(rows)

    def measurement(self) -> Measurement:
        """The lattice's effects, with the encoding and the class labels."""
        check_is_fitted(self)
        return Measurement(
            effects=self.lattice_.effects(),
            classes=tuple(self.classes_.tolist()),
            encoding=self.encoding_,
            gain=GAIN,
        )

    def save(self, path: PathLike) -> None:
        """Write the fitted model as versioned JSON. It carries its platform."""
        fields = self._shared_fields()
        if not isinstance(self.platform, str):
            fields["settings"]["platform"] = self.platform_.process.name
        record = LatticeRecord(
            **fields,
            encoding=self.encoding_,
            lattice=self.lattice_,
            loss_curve=self.loss_curve_,
            platform=self.platform_,
        )
        write_document(path, "lattice-model", record)

    @classmethod
    def from_record(cls, record: LatticeRecord) -> Self:
        model = cls()
        model._restore_shared(record)
        model.lattice_, model.platform_ = record.lattice, record.platform
        model.encoding_, model.loss_curve_ = record.encoding, record.loss_curve
        return model

    def _logits(self, X: ArrayLike) -> Real:
        states = self.encode(X)
        return expectations(GAIN * self.lattice_.effects(), states)

    def _takes_complex(self) -> bool:
        return self.encoding == "raw"

    def _check_settings(self) -> None:
        super()._check_settings()
        self._require_choices({"encoding": get_args(EncodingName)})
        if self.n_sites != "auto":
            self._require("n_sites", 2, whole=True)

    def _sizes(self, n_inputs: int) -> list[int]:
        """The numbers of sites to try, in order."""
        n_classes = len(self.classes_)
        if (fewest := max(n_inputs, n_classes)) > MAX_SITES:
            raise ValueError(
                f"{n_inputs} inputs need as many sites, and a lattice has at most {MAX_SITES}; "
                "use fewer features or components, or the QCN"
            )
        if self.n_sites == "auto":
            return site_counts(n_inputs, n_classes)
        if not fewest <= self.n_sites <= MAX_SITES:
            raise ValueError(
                f"n_sites={self.n_sites} must be from {fewest} to {MAX_SITES}, for {n_inputs} "
                f"inputs and {n_classes} classes"
            )
        return [int(self.n_sites)]
