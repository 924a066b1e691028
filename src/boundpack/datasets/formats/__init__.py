"""Other people's file formats, read into and written from one description of a dataset.

Each module imports the library that it wraps, and `catalogue` loads only the one that is needed.
"""
