"""Train a network on Iris, design its chip, and check the drawn file on held-out rows."""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split

import photonic_qcn as pq

out = Path("out/design_a_chip")
X, y = load_iris(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

model = pq.QCNClassifier(random_state=0).fit(X_train, y_train)
chip = pq.design(model, "sin300", X=X_train)
print(chip, "matches", chip.match.describe())

model.save(out / "model.json")
chip.save(out / "chip.json")
chip.profile().write_csv(out / "couplings.csv")
chip.write_gds(out / "chip.gds")

drawn = pq.verify(chip, out / "chip.gds")
print(f"network    {model.score(X_test, y_test):.1%}")
print(
    f"drawn chip {np.mean(chip.predict(X_test, drawn.transfer_matrix) == y_test):.1%} (simulated)"
)
