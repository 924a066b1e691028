"""The encoder: every choice that the format leaves open."""
