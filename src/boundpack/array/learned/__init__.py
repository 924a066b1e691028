"""Probability models that are integer programs. docs/models.md describes them."""
