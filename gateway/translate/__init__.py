"""Messages and Chat Completions, to a back end and back. No I/O, no Flask."""
