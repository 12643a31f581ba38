"""Layouts: polygons, rule checks, and reading a file back. A chip's z is the layout's x."""
