"""What calibration found out about one fabricated chip."""

from photonic_qcn.chip.coupling import Builds
from photonic_qcn.files.documents import Array, Record


class AsBuilt(Record):
    """A fabricated chip's offsets from its drawing, and the lab's ports around it.

    Attributes:
        width_nm: (N,) each guide's extra width.
        pitch_nm: (N − 1,) extra distance between neighbouring centres.
        input_gains: (L,) complex amplitude that reaches each input guide per unit launched.
        output_gains: (N,) share of each guide's power that its detector reports.
    """

    width_nm: Array
    pitch_nm: Array
    thickness_nm: float
    input_gains: Array
    output_gains: Array

    def builds(self) -> Builds:
        return Builds(self.width_nm, self.pitch_nm, self.thickness_nm)
