"""Files for KLayout's viewer: layer properties, and markers on violations."""

from collections.abc import Mapping, Sequence
from xml.etree import ElementTree

import klayout.rdb as rdb

from photonic_qcn.chip.process import Layer
from photonic_qcn.files.atomic import PathLike, staged_file, write_text
from photonic_qcn.layout.drawing import Violation
from photonic_qcn.layout.gds_files import FailedWrite

# In the order of drawing, lowest first.
LAYER_COLOURS = {
    "floorplan": "#8a94a0",
    "black_box": "#7a7a7a",
    "metal": "#d9a93c",
    "cladding_opening": "#8c6a14",
    "waveguide": "#1f5fa8",
    "etch": "#58b7c4",
    "heater": "#d1432f",
    "text": "#303840",
}
_OTHER_COLOUR = "#9b7fc7"
_MOST_MARKERS = 1000  # of one violation


def write_layer_properties(path: PathLike, layers: Mapping[str, Layer]) -> None:
    """Name and colour each layer. The floorplan and the layers that only tools read are hollow."""
    root = ElementTree.Element("layer-properties")
    for name, (number, datatype) in sorted(layers.items(), key=lambda item: item[1]):
        colour = LAYER_COLOURS.get(name, _OTHER_COLOUR)
        filled = name in LAYER_COLOURS and name != "floorplan"
        properties = ElementTree.SubElement(root, "properties")
        for tag, text in (
            ("frame-color", colour),
            ("fill-color", colour),
            ("dither-pattern", "I5" if filled else "I1"),
            ("visible", "true"),
            ("name", f"{name} {number}/{datatype}"),
            ("source", f"{number}/{datatype}@1"),
        ):
            ElementTree.SubElement(properties, tag).text = text
    ElementTree.indent(root)
    write_text(path, ElementTree.tostring(root, "unicode", xml_declaration=True) + "\n")


def write_markers(path: PathLike, violations: Sequence[Violation], top_cell: str) -> None:
    """A marker database with one category per rule, for Tools > Marker Browser."""
    database = rdb.ReportDatabase("photonic-qcn rule checks")
    database.top_cell_name = top_cell
    cell = database.create_cell(top_cell)
    categories = {
        rule: database.create_category(rule) for rule in sorted({v.rule for v in violations})
    }
    for violation in violations:
        for place in [*violation.places[:_MOST_MARKERS]] or (None,):
            item = database.create_item(cell.rdb_id(), categories[violation.rule].rdb_id())
            item.add_value(violation.message)
            if place is not None:
                item.add_value(place)
    with staged_file(path) as scratch:
        try:
            database.save(str(scratch))
        except RuntimeError as error:
            raise FailedWrite(scratch.name) from error
