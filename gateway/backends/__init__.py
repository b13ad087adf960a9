"""Model servers: what they serve, which to ask, and what their refusals mean. The only user of requests."""
