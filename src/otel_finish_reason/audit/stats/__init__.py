"""The statistics behind a suggested cap, and behind "this could be chance"."""
