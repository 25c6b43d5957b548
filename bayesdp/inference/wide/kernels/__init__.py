"""Compiled code of the engine for wide tables."""
