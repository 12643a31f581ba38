"""The record of where a direct chip holds its network."""

from photonic_qcn.files.documents import Array, Record
from photonic_qcn.models.network import NetworkRecord


class SiteMap(Record):
    """Where a direct chip holds its network.

    Attributes:
        guides: (n,) the guide of each site. The other guides are the drains.
        unit_per_um: One unit of H in rad/µm: in the straight part, K ≈ β − unit · H, up to the
            hoppings' signs.
        straight_um: The z at which the straight part starts and ends.
    """

    network: NetworkRecord
    guides: Array
    unit_per_um: float
    straight_um: tuple[float, float]
