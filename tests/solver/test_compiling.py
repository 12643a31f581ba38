import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import photonic_qcn

PROGRAM = """
import photonic_qcn.waveguides.kernels, photonic_qcn.solver.split_step
import photonic_qcn.solver.propagation
import photonic_qcn.models.iqc_delta
from photonic_qcn.simulation.strawberry_import import the_walrus
from photonic_qcn.solver import qubit_kernels

print(qubit_kernels.__file__, the_walrus().__file__, sep="\\n")
print(round(qubit_kernels.dephased_bloch(0.0, (0.0, 0.0, 1.0), 1.0)[0], 6))
"""


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    """A file stands where each cache folder would go, which stops even the superuser."""
    for package in (photonic_qcn.__file__, find_spec("thewalrus").origin):
        source, skipped = Path(package).parent, shutil.ignore_patterns("__pycache__")
        copy = shutil.copytree(source, tmp_path / source.name, ignore=skipped)
        for init in list(copy.rglob("__init__.py")):
            (init.parent / "__pycache__").touch()
    (home := tmp_path / "home").touch()
    homes = {"HOME": str(home), "XDG_CACHE_HOME": str(home), "NUMBA_CACHE_DIR": ""}
    run = subprocess.run(
        [sys.executable, "-c", PROGRAM],
        cwd=tmp_path,
        env=os.environ | homes,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    *sources, coherence = run.stdout.splitlines()
    assert all(Path(source).is_relative_to(tmp_path) for source in sources)
    assert coherence == "0.367879"  # e⁻¹
