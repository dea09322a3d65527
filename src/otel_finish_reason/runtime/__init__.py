"""What it takes to run inside someone else's process: faults, interrupts, forks and one background thread."""
