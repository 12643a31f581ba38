"""Mean scores reported by Brito et al., from the notebooks that accompany their paper.

Their Caesarian "column" run of the IQC was set to row mode, so it has no entry. F1 for Wine, and
for Iris with IQC-AIL by row, is the mean over all their seeds; their notebooks print the last.
"""

from math import nan

_ORDER = (("IQC", "row"), ("IQC", "column"), ("IQC-AIL", "row"), ("IQC-AIL", "column"))
_SCORES = {
    "accuracy": {
        "iris": (0.9457, 0.2690, 0.9360, 0.9287),
        "wine": (0.6283, 0.2092, 0.5746, 0.8582),
        "pima": (0.5081, 0.4010, 0.4148, 0.6227),
        "caesarian": (0.5669, nan, 0.4169, 0.6094),
        "blobs": (0.4930, 0.5535, 0.6290, 0.6420),
        "circles": (0.4779, 0.4914, 0.4675, 0.4946),
        "ellipses": (0.4979, 0.5920, 0.4860, 0.4859),
        "linear_sep": (0.6445, 0.4846, 0.4554, 0.4546),
        "moons": (0.8725, 0.8684, 0.6805, 0.6784),
        "stripes": (0.7943, 0.5059, 0.8051, 0.7965),
        "xor": (0.7306, 0.4274, 0.4826, 0.4861),
    },
    "f1": {
        "iris": (0.9445, 0.2436, 0.9346, 0.9268),
        "wine": (0.5874, 0.1847, 0.4532, 0.8197),
        "pima": (0.5025, 0.2822, 0.3628, 0.6139),
        "caesarian": (0.3602, nan, 0.3187, 0.5974),
        "blobs": (0.4046, 0.5206, 0.6030, 0.6086),
        "circles": (0.3950, 0.4231, 0.4457, 0.4763),
        "ellipses": (0.3577, 0.5477, 0.4171, 0.3797),
        "linear_sep": (0.6289, 0.4290, 0.4343, 0.4317),
        "moons": (0.8719, 0.8674, 0.6708, 0.6713),
        "stripes": (0.7920, 0.4487, 0.8004, 0.7934),
        "xor": (0.7064, 0.3941, 0.4026, 0.3938),
    },
}
IRIS_VARIANCE_IN_TWO_COMPONENTS = 0.9581


def published_score(metric: str, dataset: str, model: str, normalisation: str) -> float:
    return _SCORES[metric][dataset][_ORDER.index((model, normalisation))]
