"""Run benchmarks, each in its own process: python -m benchmarks [NAME ...]"""

import subprocess
import sys

NAMES = (
    "solver",
    "training",
    "iqc",
    "design",
    "simulation",
    "calls",
    "commands",
    "features",
    "calibration",
    "yields",
    "die",
    "components",
    "heater_dies",
    "lattice",
    "hoppings",
    "platforms",
    "interop",
    "papers",
    "oracle",
    "public_tables",
    "against_release",
)

if unknown := set(sys.argv[1:]) - set(NAMES):
    sys.exit(f"there is no benchmark {unknown.pop()!r}; choose from {', '.join(NAMES)}")
failed = []
for name in sys.argv[1:] or NAMES:
    print(f"\n== {name}", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=False).returncode:
        failed.append(name)
sys.exit(f"\nTargets were missed in: {', '.join(failed)}" if failed else 0)
