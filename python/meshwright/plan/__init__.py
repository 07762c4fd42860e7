"""Finds the best ways to train a model on a number of devices, and keeps them in a file."""

from ._front import search
from ._plans import Job, Plan, load, save
from ._search import NothingFitsError

__all__ = ["Job", "NothingFitsError", "Plan", "load", "save", "search"]
