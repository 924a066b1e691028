"""One handle over memory of many kinds. docs/tensors.md is its manual."""
