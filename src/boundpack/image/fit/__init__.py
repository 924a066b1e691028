"""The encoder, which alone needs PyTorch."""
