"""What tensors and GPUs share: memory, its fence, and the layout of cells in it."""
