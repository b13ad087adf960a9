"""The Chat Completions dialect: the same API on both sides, with our ids, limits and masking between."""
