"""Tool calls, from whatever a back end sends to what a client can run."""
