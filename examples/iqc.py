"""Train the IQC and IQC-AIL, look at their qubits, and search over σ_Q."""

from sklearn.datasets import load_iris, make_moons
from sklearn.model_selection import cross_val_score, train_test_split

import photonic_qcn as pq
from photonic_qcn.models.iqc_search import sigma_q_search

X, y = load_iris(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

for name, loading in ("IQC", "hamiltonian"), ("IQC-AIL", "amplitude"):
    for training in "delta", "gradient":
        model = pq.IQCClassifier(loading, training=training, random_state=1).fit(X_train, y_train)
        negativity = model.simulate(X_test).negativity.mean()
        accuracy = model.score(X_test, y_test)
        print(f"{name}, {training}: accuracy {accuracy:.3f}, negativity {negativity:.3f}")

# A qubit that dephases while it interacts: as a surprise, and known in training.
coherent = pq.IQCClassifier("amplitude").fit(X_train, y_train)
for rate in 0.3, 3.0:
    surprised = coherent.simulate(X_test, dephasing=rate).class_powers.argmax(axis=1)
    prepared = pq.IQCClassifier("amplitude", dephasing=rate).fit(X_train, y_train)
    print(
        f"dephasing {rate}: accuracy {(surprised == y_test).mean():.3f}, "
        f"or {prepared.score(X_test, y_test):.3f} if trained under it"
    )

moons = make_moons(400, noise=0.05, random_state=0)
for degree in 1, 3:
    accuracy = cross_val_score(pq.IQCClassifier("amplitude", degree=degree), *moons).mean()
    print(f"moons, degree {degree}: accuracy {accuracy:.3f}")

paper = pq.IQCClassifier("amplitude", training="delta", random_state=1)
search = sigma_q_search(paper, "integer", n_iter=10).fit(X_train, y_train)
print(f"best of 10: {search.best_params_}, accuracy {search.score(X_test, y_test):.3f}")
