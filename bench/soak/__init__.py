"""Mixed traffic with seeded faults, then a search for leaks, false answers and wrong books."""
