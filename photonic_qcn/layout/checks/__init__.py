"""Checks on a written file: DRC, LVS and extraction."""
