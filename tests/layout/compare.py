import klayout.db as kdb

from photonic_qcn.layout.gds_files import read_layout


def differing_layers(first, second, tolerance_nm=0):
    one, other = read_layout(first), read_layout(second)
    regions = {
        str(info): [kdb.Region(x.top_cell().begin_shapes_rec(x.layer(info))) for x in (one, other)]
        for info in [*one.layer_infos(), *other.layer_infos()]
    }
    return [name for name, (a, b) in regions.items() if not (a ^ b).sized(-tolerance_nm).is_empty()]
