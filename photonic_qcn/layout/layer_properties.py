"""How each layer is shown, in KLayout and in a die's preview."""

from collections.abc import Mapping
from xml.etree import ElementTree

from photonic_qcn.files.atomic import PathLike, write_text
from photonic_qcn.waveguides.process import Layer

# In the order of drawing, lowest first.
LAYER_COLOURS = {
    "floorplan": "#8a94a0",
    "slab": "#e6edf5",
    "black_box": "#7a7a7a",
    "metal": "#d9a93c",
    "cladding_opening": "#8c6a14",
    "waveguide": "#1f5fa8",
    "etch": "#58b7c4",
    "heater": "#d1432f",
    "text": "#303840",
}
_OTHER_COLOUR = "#9b7fc7"


def write_layer_properties(path: PathLike, layers: Mapping[str, Layer]) -> None:
    """Name and colour each layer. The floorplan and the layers that only tools read are hollow."""
    root = ElementTree.Element("layer-properties")
    for name, (number, datatype) in sorted(layers.items(), key=lambda item: item[1]):
        colour = LAYER_COLOURS.get(name, _OTHER_COLOUR)
        filled = name in LAYER_COLOURS and name not in ("floorplan", "slab")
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
