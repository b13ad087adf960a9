"""Accuracy and speed of masking."""
