"""Builds a random program, with its mesh, shardings and inputs, from a seed."""

from .program import Program, generate

__all__ = ["Program", "generate"]
