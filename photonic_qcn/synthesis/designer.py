"""From a model to a chip."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from photonic_qcn.chip.device import Chip, Match
from photonic_qcn.chip.sites import network_of
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.models.lattice import LatticeModel
from photonic_qcn.models.measurement import Model, measurement_of
from photonic_qcn.models.pipelines import final_step
from photonic_qcn.solver.arrays import class_effects, single_threaded
from photonic_qcn.synthesis.direct import direct_chip
from photonic_qcn.synthesis.lattice import lattice_chip
from photonic_qcn.synthesis.objective import Objective
from photonic_qcn.synthesis.sizing import smallest_array
from photonic_qcn.synthesis.yield_tuning import tuned_for_yield
from photonic_qcn.waveguides.geometry import MAX_LENGTH_UM
from photonic_qcn.waveguides.platform import Platform, load_platform, require_sound
from photonic_qcn.waveguides.process import Variation

# Design time grows steeply with the guides; a direct chip is only trimmed, so it may have more.
_DEFAULT_MAX_GUIDES = {"effects": 64, "direct": 256}
_MAX_GUIDES = {"effects": 96, "direct": 400}


def platform_for(model: Model, platform: Platform | PathLike | None = None) -> Platform:
    """The given platform; else the one that a lattice was trained for; else silicon nitride."""
    if platform is None:
        return model.platform_ if isinstance(model, LatticeModel) else load_platform("sin300")
    return load_platform(platform)


def design(
    model: Model,
    platform: Platform | PathLike | None = None,
    *,
    X: ArrayLike | None = None,
    method: Literal["effects", "direct"] | None = None,
    for_yield: bool = True,
    variation: Variation | None = None,
    max_guides: int | None = None,
    max_length_um: float = 12_000,
    random_state: int | np.random.Generator | None = 0,
) -> Chip:
    """Design the smallest waveguide array that gives the model's labels.

    A `LatticeClassifier` gets one guide per site, for every state. It met the rows and the
    fabrication error in training, so `X`, `for_yield` and `variation` do not change its chip.

    Args:
        model: A fitted estimator, or a `Network`, which is matched for every complex state. Or a
            fitted `Pipeline` that ends in one, after linear steps such as scalers, PCA and
            feature selection: the chip then takes the pipeline's own rows.
        platform: A built-in platform's name, a platform's TOML file, or a `Platform`. By
            default "sin300", or the one that a lattice was trained for.
        X: (S, F) training rows. With them the chip matches the model's class powers on rows like
            these, and is much smaller; without them it matches the effects, for every state.
        method: "effects" shapes a compact array to the model's effects. "direct" draws one guide
            per site, which only a lattice or a two-class chain allows. By default a lattice is
            drawn directly, and any other model by its effects.
        for_yield: With `X`, trade exact class powers for tolerance of fabrication error, while
            the nominal chip keeps the model's label on at least 99% of the rows.
        variation: The fabrication error to tune for, if not the platform's.
        max_guides: Cap on the number of guides: 64 unless given, or 256 for "direct".
        max_length_um: Cap on the array's length; the default fits CORNERSTONE's design area.
        random_state: Seed.

    Returns:
        The chip. Its `match` says how often it gives the model's label.

    Raises:
        ValueError: If the coupling model does not hold on the platform, or no array within the
            caps matches the model. The message names the criterion that was missed.

    Example:
        >>> chip = pq.design(model, "sin300", X=X, for_yield=False)
        >>> bool(np.mean(chip.predict(X) == model.predict(X)) >= 0.99)
        True
    """
    target, model = measurement_of(model), final_step(model)
    if method is None:
        method = "direct" if isinstance(model, LatticeModel) else "effects"
    if method not in _MAX_GUIDES:
        raise ValueError(f"method must be 'effects' or 'direct', got {method!r}")
    max_guides = _DEFAULT_MAX_GUIDES[method] if max_guides is None else max_guides
    if not 2 <= max_guides <= _MAX_GUIDES[method]:
        raise ValueError(f"max_guides must be from 2 to {_MAX_GUIDES[method]}, got {max_guides}")
    if not 10 <= max_length_um <= MAX_LENGTH_UM:
        raise ValueError(f"max_length_um must be from 10 to {MAX_LENGTH_UM:g}, got {max_length_um}")
    platform = platform_for(model, platform)
    require_sound(platform)
    if len(target.classes) < 2:
        raise ValueError("the network has one exit, so it classifies nothing; give it two or more")
    n_classes, n_inputs, _ = target.effects.shape
    if (fewest := max(n_inputs, n_classes)) > max_guides:
        raise ValueError(
            f"{n_inputs} inputs and {n_classes} classes need at least {fewest} guides and the cap "
            f"is {max_guides}; raise it, or train with fewer components"
        )
    rows = None if X is None else target.encoding.rows(X)
    rng = np.random.default_rng(random_state)

    with single_threaded():
        if method == "direct" and isinstance(model, LatticeModel):
            return lattice_chip(model.lattice_, target, platform, max_guides, max_length_um, rng)
        if method == "direct":
            return direct_chip(network_of(model), target, platform, max_guides, max_length_um, rng)
        objective = Objective(target, rows, rng)
        tunes = for_yield and rows is not None
        variation = variation or platform.process.variation
        found = smallest_array(
            objective, platform, max_guides, max_length_um, rng, spare_guides=tunes
        )
        tuned = tuned_for_yield(found, objective, variation, rng) if tunes else None
    found = tuned or found
    offsets = class_effects(found.columns, found.ports.readout) - found.score.scale * target.effects
    return Chip(
        match=Match(
            matched=objective.kind,
            offset=offsets.mean(axis=0),
            tuned_for_yield=tuned is not None,
            **vars(found.score),
        ),
        input_guides=found.ports.input_guides,
        input_matrix=np.eye(objective.n_inputs),
        readout=found.ports.readout,
        target=target,
        geometry=found.geometry,
        platform=platform,
    )
