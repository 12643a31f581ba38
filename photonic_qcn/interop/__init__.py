"""Handing a chip to other tools, and taking their results back."""
