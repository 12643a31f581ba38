"""The parts of a die, each drawn as a cell, and the floorplan that arranges them."""
