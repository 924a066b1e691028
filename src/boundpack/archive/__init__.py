"""Whole trees: archiving, verifying and restoring them."""
