"""Seeded synthetic tables, of sizes that nothing was tuned on."""

import numpy as np


def gaussian_classes(rows, features, classes, seed=0):
    """Overlapping classes, each with its own covariance: (rows, features) and labels."""
    rng = np.random.default_rng(seed)
    means = rng.normal(size=(classes, features)) * 3 / np.sqrt(features)
    shears = rng.normal(size=(classes, features, features)) * 0.4 / np.sqrt(features)
    shapes = np.eye(features) + shears
    labels, table = np.arange(rows) % classes, rng.normal(size=(rows, features))
    for label in range(classes):
        table[labels == label] = table[labels == label] @ shapes[label] + means[label]
    return table, labels
