"""The array as a gdsfactory component, with its platform's layer stack."""

import hashlib

import gdstk
import klayout.db as kdb
import numpy as np

from photonic_qcn.chip.device import Chip
from photonic_qcn.chip.input_stage import chip_fingerprint
from photonic_qcn.interop.extras import require_extra
from photonic_qcn.layout.conventions import PDK
from photonic_qcn.layout.polygons import (
    ARRAY_CELL,
    PART_CELL,
    array_cell,
    cell_name,
    snap,
    snapped,
    taper,
)
from photonic_qcn.layout.ports import array_ports
from photonic_qcn.layout.recipe import Design
from photonic_qcn.waveguides.process import Layer, Process

require_extra("gdsfactory")

import gdsfactory as gf  # noqa: E402
from gdsfactory.technology import LayerLevel, LayerStack  # noqa: E402

WAFER_LAYER = (999, 0)  # gdsfactory's convention for what covers the whole wafer
_CLADDING_DECAYS = 8  # the claddings' thickness, in the lengths over which a mode decays into them
_EULER_TIGHTENING = 0.7  # gdsfactory's default bend has this least radius, for a radius of 1


class ArrayComponent(gf.Component):
    """An array between tapers to the route width, which is an even number of nanometres.

    Attributes:
        layer_stack: The platform's, with the materials core, cladding and upper_cladding.
        indices: Those materials' refractive indices at the design wavelength.
        cross_section: For routes to the ports, with a radius that keeps the foundry's rule.
    """

    layer_stack: LayerStack
    indices: dict[str, float]
    cross_section: gf.CrossSection


def array_component(chip: Chip) -> ArrayComponent:
    """The chip's component. It is drawn once, as gdsfactory allows no two cells of one name."""
    pdk, process = PDK.of(chip.platform), chip.platform.process
    drawing = f"{pdk.guide_layer} {pdk.width_um} {pdk.taper_um} {process.array.vertex_pitch_um}"
    key = cell_name(chip_fingerprint(chip), hashlib.sha256(drawing.encode()).hexdigest()[:4])
    if gf.kcl.layout.has_cell(name := cell_name(PART_CELL, key)):
        component = ArrayComponent(base=gf.kcl[name].base)
    else:
        component = _drawn(pdk, Design(chip), key)
    stack = process.stack(extra_core_index=process.bias.core_index)
    component.layer_stack = layer_stack(process)
    component.indices = {
        "core": stack.n_core,
        "cladding": stack.n_clad,
        "upper_cladding": stack.n_above,
    }
    least_um = process.rules.min_radius_um
    component.cross_section = gf.cross_section.cross_section(
        width=pdk.width_um,
        layer=pdk.guide_layer,
        radius=float(np.ceil(max(pdk.radius_um, least_um / _EULER_TIGHTENING))),
        radius_min=least_um,
    )
    return component


def _drawn(pdk: PDK, design: Design, key: str) -> ArrayComponent:
    """Through KLayout's own calls, which need no active PDK, so the user's is left alone."""
    layer = gf.kcl.layout.layer(*pdk.guide_layer)
    guides = gf.Component(cell_name(ARRAY_CELL, key))
    for polygon in array_cell(design.chip.walls, pdk.guide_layer).polygons:
        guides.shapes(layer).insert(_polygon(polygon))
    component = ArrayComponent(cell_name(PART_CELL, key))
    component.create_inst(guides)
    for port in array_ports(design):
        # It ends in a short straight: a flared end has acute corners, which rule decks flag.
        along = np.array([0, pdk.taper_um, pdk.taper_um + 2 * pdk.width_um])
        xs = snapped(port.x_um + (along if port.kind == "output" else -along)).tolist()
        ys = [port.y_um, snap(port.y_um), snap(port.y_um)]
        lead = taper(xs, ys, np.array([port.width_um, pdk.width_um, pdk.width_um]), pdk.guide_layer)
        component.shapes(layer).insert(_polygon(lead))
        component.ports.create_port(
            name=port.label,
            width=pdk.width_um,
            layer=layer,
            port_type="optical",
            dcplx_trans=kdb.DCplxTrans(1, port.angle_deg or 0, False, xs[-1], ys[-1]),
        )
    guides.locked = component.locked = True  # every later call shares them
    return component


def _polygon(polygon: gdstk.Polygon) -> kdb.DPolygon:
    return kdb.DPolygon([kdb.DPoint(x, y) for x, y in polygon.points])


def _as_named(layer: Layer) -> Layer:
    """The active PDK's own entry for a layer, by whose name the plugins find a port's height."""
    try:
        named = gf.get_active_pdk().layers or ()
    except ValueError:  # none is active
        return layer
    return next((entry for entry in named if tuple(entry) == layer), layer)


def layer_stack(process: Process) -> LayerStack:
    """As built, with z = 0 under the core. The level with the lowest mesh order wins."""
    stack = process.stack(thickness_um=process.thickness_um + 1e-3 * process.bias.thickness_nm)
    below, above = (
        round(_CLADDING_DECAYS * stack.decay_length_um(index), 1)
        for index in (stack.n_clad, stack.n_above)
    )

    def blanket(material: str, zmin: float, thickness: float, mesh_order: int) -> LayerLevel:
        return LayerLevel(
            layer=WAFER_LAYER,
            material=material,
            zmin=zmin,
            thickness=thickness,
            mesh_order=mesh_order,
        )

    levels = {
        "box": blanket("cladding", -below, below, 9),
        "clad": blanket("upper_cladding", 0, stack.thickness_um + above, 10),
    }
    if slab_um := round(stack.slab_um, 6):
        levels["slab"] = blanket("core", 0, slab_um, 3)
    levels["core"] = LayerLevel(
        layer=_as_named(process.layers["waveguide"]),
        material="core",
        zmin=slab_um,
        thickness=round(stack.thickness_um - slab_um, 6),
        sidewall_angle=90 - stack.sidewall_angle_deg,  # gdsfactory's is from the vertical
        width_to_z=0.5,
        bias=1e-3 * process.bias.width_nm / 2 or None,
        mesh_order=2,
    )
    return LayerStack(layers=levels)
