"""The two engines, photon statistics, and tolerance studies."""
