"""Which input stage goes with a saved chip."""

from pathlib import Path

from photonic_qcn.chip.device import Chip
from photonic_qcn.layout.companions import Companions
from photonic_qcn.layout.settings import InputStage, load_chip, load_stage

_DEFAULT = "the default die"


def chip_and_stage(chip_file: Path, stage_file: Path | None) -> tuple[Chip, InputStage, str]:
    """A chip; the stage given, beside it, or of the default die; and where that came from."""
    chip = load_chip(chip_file)
    path = stage_file or Companions(chip_file).stage()
    if stage_file or path.is_file():
        return chip, load_stage(path, chip), str(path)
    return chip, _default(chip), _DEFAULT


def drawn_stage(chip: Chip, chip_file: Path) -> InputStage:
    """The stage beside a chip if it is as drawn, or else the default die's."""
    path = Companions(chip_file).stage()
    if path.is_file() and not (stage := load_stage(path, chip)).calibrated:
        return stage
    return _default(chip)


def stage_for_settings(chip: Chip, stage: InputStage, origin: str, *, probes: bool) -> InputStage:
    """The stage that sets this chip's inputs, so that no phase is corrected twice or never.

    A chip's calibration runs from the lab's settings. With heaters those are the states that the
    fitted stage prepares. With facets they are the light launched, so it takes in the routes.
    """
    if stage.heaters:
        if chip.as_built and not stage.calibrated:
            raise ValueError(
                f"the chip is calibrated and the heaters of {origin} are not; give as --stage the "
                "file that `pqcn heaters fit` wrote or, for a facet die, the one from `pqcn export`"
            )
        return stage
    # Single inputs measure no phases, and leave the gains real.
    gains = chip.as_built.input_gains if chip.as_built else None
    phased = gains is not None and (gains.size == 1 or bool(gains.imag.any()))
    if probes or phased:
        return stage.replace(offsets_rad=0 * stage.offsets_rad, calibrated=phased)
    return stage


def _default(chip: Chip) -> InputStage:
    from photonic_qcn.layout.export import default_stage  # slow to import, and seldom needed

    return default_stage(chip)
