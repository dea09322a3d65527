"""The offline audit: read any trace file, and say what ended each call and what to do next."""

from .gate import check
from .result import Result
from .selection import Selection

__all__ = ["Result", "Selection", "check"]
