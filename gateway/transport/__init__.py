"""HTTP calls to back ends and search providers. The only user of requests."""
