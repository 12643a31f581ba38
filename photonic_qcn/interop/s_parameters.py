"""An array's S-parameters, and the files that hold them.

S[to, from] has 2N ports: the N starts by rising y, then the N ends. Touchstone numbers them from 1
and has fields that go as e^{−jβz}, so its block from starts to ends is the conjugate of T.
"""

import io
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy.constants import speed_of_light

from photonic_qcn import lazy
from photonic_qcn.chip.device import Chip
from photonic_qcn.chip.input_stage import chip_fingerprint
from photonic_qcn.files.atomic import PathLike, checked_path, read_text
from photonic_qcn.files.outputs import Outputs
from photonic_qcn.solver.arrays import Complex, Real
from photonic_qcn.waveguides.coupling import CouplingModel, ProcessDeviations
from photonic_qcn.waveguides.geometry import Slices
from photonic_qcn.waveguides.platform import Platform

_LIGHT_UM_HZ = 1e6 * speed_of_light
_MAX_VALUES = 20_000_000  # about 0.5 GB of text
_DEFAULT_VALUES = 1_000_000
_HERTZ = {"hz": 1, "khz": 1e3, "mhz": 1e6, "ghz": 1e9, "thz": 1e12}
# Options come in any order, and the first of each kind is the default.
_OPTIONS = (("ghz", *_HERTZ), ("s", "y", "z", "g", "h"), ("ma", "db", "ri"))
_OPTION_LINE = re.compile(r"^[ \t]*#([^!\n]*)", re.MULTILINE)
_INFORMATION = re.compile(r"\[Begin Information\].*?\[End Information\]", re.IGNORECASE | re.DOTALL)
_PLUGIN_KEY = re.compile(r"(\w+)@0,(\w+)@0")  # the fundamental modes of two ports


@dataclass(frozen=True)
class SParameters:
    """(W, P, P) S[to, from] at W wavelengths, in the file's own sign convention."""

    wavelengths_um: Real
    matrices: Complex


def port_names(n_guides: int) -> list[str]:
    return [f"{end}{guide}" for end in ("in", "out") for guide in range(n_guides)]


def scattering(transfer: Complex) -> Complex:
    """(..., 2N, 2N) S of a reciprocal array that does not reflect, from its T (..., N, N)."""
    dark = np.zeros_like(transfer)
    return np.block([[dark, transfer.swapaxes(-1, -2)], [transfer, dark]])


def lone_beta_per_um(platform: Platform, width_um: float, wavelengths_um: Real) -> Real:
    """(W,) β of a straight guide without neighbours."""
    model = CouplingModel(platform, ProcessDeviations(wavelength_um=wavelengths_um))
    lone = Slices.straight([width_um] * 2, 3 * platform.process.array.end_gap_um)
    return model.bands(lone).diagonal[:, 0, 0] + model.reference_per_um


def band_um(chip: Chip) -> Real:
    """Wavelengths across the platform's range, among them the design wavelength.

    A circuit simulator interpolates between them, so the phase turns by about a quarter from one
    to the next, unless that would make the file very large.
    """
    process = chip.platform.process
    (low, high), design = process.wavelength_range_um, process.wavelength_um
    betas = lone_beta_per_um(chip.platform, process.array.mid_width_um, np.array([low, high]))
    steps = abs(betas[0] - betas[1]) * chip.length_um / (np.pi / 2)
    step_um = (high - low) / max(10, min(steps, _DEFAULT_VALUES / (2 * chip.n_guides) ** 2))
    sides = (
        np.linspace(design, end, int(np.ceil(abs(end - design) / step_um)) + 1)
        for end in (low, high)
    )
    return np.union1d(*sides)


def _with_ending(chip: Chip, path: PathLike) -> Path:
    """The name with its ending, from which alone readers learn the number of ports."""
    path, suffix = Path(path), f".s{2 * chip.n_guides}p"
    if path.suffix and path.suffix.lower() != suffix:
        raise ValueError(f"{path} must end in {suffix}, for the array's {2 * chip.n_guides} ports")
    return path if path.suffix else path.with_suffix(suffix)


def write_touchstone(
    chip: Chip, path: PathLike, wavelengths_um: ArrayLike | None = None, *, overwrite: bool = False
) -> Path:
    """Write version 1 Touchstone by rising frequency, and return the file's name."""

    path, outputs = _with_ending(chip, path), Outputs("export", overwrite)
    outputs.require_replaceable(path)
    wanted = band_um(chip) if wavelengths_um is None else np.asarray(wavelengths_um, float)
    wavelengths, names = np.unique(wanted)[::-1], port_names(chip.n_guides)
    most = _MAX_VALUES // len(names) ** 2
    if not 1 <= len(wavelengths) <= most:
        raise ValueError(f"give from 1 to {most} wavelengths, not {len(wavelengths)}")
    matrices = scattering(chip.transfer_matrix(wavelengths).conj())
    network = lazy.skrf.Network(
        frequency=lazy.skrf.Frequency.from_f(_LIGHT_UM_HZ / wavelengths, unit="Hz"),
        s=matrices,
        name="array",
        comments=f" The array of chip {chip_fingerprint(chip)}.\n"
        " Simulated by photonic-qcn: fundamental TE modes, no loss and no reflection.\n"
        " The guides' starts by rising y, then their ends. Fields go as exp(-j beta z).",
    )
    network.port_names = names
    text = network.write_touchstone(
        return_string=True, skrf_comment=False, format_spec_A="{:.10g}", format_spec_B="{:.10g}"
    )
    with outputs.file(path) as scratch:
        scratch.write_text(str(text), encoding="ascii")
    return path


def read_s_parameters(path: PathLike, n_guides: int) -> SParameters:
    """Read Touchstone of version 1 or 2, or the .npz that gdsfactory's solver plugins save."""
    path = checked_path(path)
    found = _read_npz(path, n_guides) if path.suffix.lower() == ".npz" else _read_touchstone(path)
    if not len(found.wavelengths_um):
        raise ValueError(f"{path} holds no S-parameters")
    if len(broken := np.argwhere(~np.isfinite(found.matrices))):
        _, to, source = broken[0] + 1
        raise ValueError(
            f"{path}: S({to},{source}) is not a finite number; write 0 for what was not simulated"
        )
    return found


def _read_touchstone(path: Path) -> SParameters:
    text = _INFORMATION.sub("", "\n".join(read_text(path).splitlines()))
    if not (line := _OPTION_LINE.search(text)):
        raise ValueError(f"{path} is not Touchstone: it has no option line, such as # Hz S RI R 50")
    unit, options = _options(path, line[1])
    stream = io.StringIO(f"{text[: line.start()]}{options}{text[line.end() :]}\n")
    stream.name = path.name
    try:
        # `Network(path)` would try to unpickle the file.
        frequencies, matrices = lazy.skrf.io.touchstone.Touchstone(stream).get_sparameter_arrays()
    except (ValueError, IndexError, TypeError) as error:
        reason = str(error.__context__ or error)  # scikit-rf 1 retries, on a closed stream
        if not re.search("convert string|extension", reason):  # the others are NumPy's, on shapes
            reason = "it is cut short, or its name or header gives the wrong number of ports"
        raise ValueError(f"{path} is not readable Touchstone: {reason}") from None
    if not (frequencies > 0).all():
        raise ValueError(f"{path} holds a frequency that is not positive")
    return SParameters(_LIGHT_UM_HZ / (frequencies * _HERTZ[unit]), matrices)


def _options(path: Path, line: str) -> tuple[str, str]:
    """The frequency unit, and the option line as scikit-rf needs it: whole, in order, no THz."""
    resistance = re.search(r"\br((\s+[-+.\d]\S*)+)", line.lower())
    words = line.lower().replace(resistance[0] if resistance else "", "").split()
    if unknown := [word for word in words if not any(word in kind for kind in _OPTIONS)]:
        raise ValueError(
            f"{path}: {unknown[0]!r} has no meaning in the option line; "
            "it takes Hz to THz, S, one of RI, MA and DB, and R 50"
        )
    unit, parameter, form = (next((w for w in words if w in kind), kind[0]) for kind in _OPTIONS)
    return unit, f"# hz {parameter} {form} r {resistance[1] if resistance else 50} "


def _read_npz(path: Path, n_guides: int) -> SParameters:
    if not zipfile.is_zipfile(path):
        raise ValueError(f"{path} is not a NumPy .npz file")
    index = {name: number for number, name in enumerate(port_names(n_guides))}
    with np.load(path) as saved:
        pairs = {key: match for key in saved if (match := _PLUGIN_KEY.fullmatch(key))}
        if "wavelengths" not in saved or not pairs:
            raise ValueError(f"{path} needs `wavelengths` in µm, and entries such as in0@0,out0@0")
        wavelengths = saved["wavelengths"].ravel().astype(float)
        matrices = np.zeros((len(wavelengths), len(index), len(index)), complex)
        for key, match in pairs.items():
            if unknown := [name for name in match.groups() if name not in index]:
                raise ValueError(f"{path} has a port {unknown[0]}, which the array has not")
            if (values := saved[key].ravel()).shape != wavelengths.shape:
                raise ValueError(f"{path}: {key} needs one value for each wavelength")
            # The plugins differ on which port comes first, and reciprocity makes it immaterial.
            matrices[:, index[match[2]], index[match[1]]] = values
    return SParameters(wavelengths, matrices)
