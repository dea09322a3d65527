"""One file for each HTTP client. Each says where to hook it, and moves its bytes through a `Relay`."""
