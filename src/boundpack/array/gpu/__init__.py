"""Decodes arrays on a GPU: the host plans, and every cell is worked out on the device."""
