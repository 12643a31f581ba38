"""Files that the tests of exports give and look for."""

import gzip

import klayout.db as kdb

from photonic_qcn.files.outputs import CHECKSUMS

GUIDE_LAYER = (203, 0)
QUICK = {"test_structures": False}


def grating_file(path, port_um=1.2, file_format="GDS2"):
    """A fully etched grating with no pin, whose port faces −x."""
    layout, options = kdb.Layout(), kdb.SaveLayoutOptions()
    shapes = layout.create_cell("GC").shapes(layout.layer(*GUIDE_LAYER))
    corners = [(0, -port_um / 2), (0, port_um / 2), (90, 6), (90, -6)]
    shapes.insert(kdb.DPolygon([kdb.DPoint(*corner) for corner in corners]))
    for tooth in range(10):
        shapes.insert(kdb.DBox(90.5 + 1.2 * tooth, -6, 91.2 + 1.2 * tooth, 6))
    options.format = file_format
    plain = path.with_name("plain")
    layout.write(str(plain), options)
    content = plain.read_bytes()
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    plain.unlink()
    return {"coupler_gds": path, "coupler_cell": "GC"}


def names_in(folder):
    return {path.name for path in folder.iterdir()} - {CHECKSUMS}
