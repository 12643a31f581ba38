"""What calibration found out about one fabricated chip."""

from typing import Self

from pydantic import model_validator

from photonic_qcn.chip.coupling import Builds
from photonic_qcn.files.documents import Array, Record


class AsBuilt(Record):
    """A fabricated chip's offsets from its drawing, and the lab's ports around it.

    Attributes:
        width_nm: (N,) each guide's extra width.
        pitch_nm: (N − 1,) extra distance between neighbouring centres.
        input_gains: (L,) complex amplitude that reaches each input guide per unit launched.
        output_gains: (N,) share of each guide's power that its detector reports; 0 if it is dead.
        background: (N,) what each detector reads in the dark, per unit of power launched.
        designed_input_matrix: The chip's own before any correction, so that it can be redone.
        designed_readout: Likewise.
    """

    width_nm: Array
    pitch_nm: Array
    thickness_nm: float
    input_gains: Array
    output_gains: Array
    background: Array | None = None
    designed_input_matrix: Array | None = None
    designed_readout: Array | None = None

    @model_validator(mode="after")
    def _one_value_per_guide(self) -> Self:
        guides = self.width_nm.size
        for name, size in (
            ("pitch_nm", guides - 1),
            ("output_gains", guides),
            ("background", guides),
        ):
            if (values := getattr(self, name)) is not None and values.shape != (size,):
                raise ValueError(f"{name} must have shape {(size,)}, got {values.shape}")
        if self.output_gains.min() < 0:
            raise ValueError("output_gains must not be negative")
        return self

    def builds(self) -> Builds:
        return Builds(self.width_nm, self.pitch_nm, self.thickness_nm)
