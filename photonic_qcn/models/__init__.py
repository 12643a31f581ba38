"""Networks, encodings and the classifiers built on them."""
