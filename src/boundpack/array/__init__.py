"""The error-bounded array codec. docs/format.md defines its streams."""
