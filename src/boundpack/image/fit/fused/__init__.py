"""A step of the fit as a few Triton kernels, for CUDA. The PyTorch step is their reference."""
