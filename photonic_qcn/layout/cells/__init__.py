"""The parts of a die, each drawn as a cell."""
