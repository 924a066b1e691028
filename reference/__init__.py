"""Plain NumPy decoders that judge the fast ones in the tests. They are not in the wheel."""
