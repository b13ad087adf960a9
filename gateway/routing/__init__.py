"""Which models there are, which back ends serve them, and in what order to try those."""
