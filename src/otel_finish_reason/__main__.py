"""`python -m otel_finish_reason` is the `finish-reason` command."""

from .cli.main import main

if __name__ == "__main__":
    main()
