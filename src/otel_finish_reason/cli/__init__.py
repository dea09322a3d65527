"""The `finish-reason` command: arguments and printing only."""
