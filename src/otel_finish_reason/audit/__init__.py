"""The offline audit: read any trace file, and say what ended each call and what to do next."""

from .check import check
from .records import InputError, read
from .result import Result
from .scan.selection import Selection

__all__ = ["InputError", "Result", "Selection", "check", "read"]
