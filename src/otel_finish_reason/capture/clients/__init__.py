"""One file for each HTTP client. Each says where to hook it, and hands its requests and bytes to an `Exchange`."""
