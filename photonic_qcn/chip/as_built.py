"""What a calibration finds out about one fabricated die."""

from typing import Self

from pydantic import model_validator

from photonic_qcn.chip.input_stage import InputStage
from photonic_qcn.files.documents import Array, Record
from photonic_qcn.waveguides.coupling import ProcessDeviations


class AsBuilt(Record):
    """A fabricated chip's offsets from its drawing, its input stage, and the lab's ports.

    Attributes:
        width_nm: (N,) each guide's extra width.
        pitch_nm: (N − 1,) extra distance between neighbouring centres.
        core_index: What the core's refractive index has over the platform's.
        input_gains: (L,) complex amplitude that reaches each input guide per unit launched.
        output_gains: (N,) share of each guide's power that its detector reports; 0 if it is dead.
        background: (N,) what each detector reads in the dark, per unit of power launched.
        designed_input_matrix: The chip's own before any correction, so that it can be redone.
        designed_readout: Likewise.
        stage: The fitted heaters that do the launching, or a facet die's routes as drawn.
        misfit: How far rows left out of the fit were from it, by `lab.classifying.misfits`.
    """

    width_nm: Array
    pitch_nm: Array
    thickness_nm: float
    core_index: float = 0
    input_gains: Array
    output_gains: Array
    background: Array | None = None
    designed_input_matrix: Array | None = None
    designed_readout: Array | None = None
    stage: InputStage | None = None
    misfit: float | None = None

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
        if self.stage and self.stage.n_inputs != self.input_gains.size:
            raise ValueError(f"stage must have {self.input_gains.size} inputs")
        return self

    @property
    def deviations(self) -> ProcessDeviations:
        return ProcessDeviations(
            self.width_nm, self.pitch_nm, self.thickness_nm, core_index=self.core_index
        )
