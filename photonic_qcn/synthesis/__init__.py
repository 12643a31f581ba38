"""From a model to an array: sizing, shaping and tuning for yield."""
