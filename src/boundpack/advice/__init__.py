"""Helps to choose bounds: samples a tree, tries bounds on it, and writes a recipe."""
