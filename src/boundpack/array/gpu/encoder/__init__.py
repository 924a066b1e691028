"""Encodes on a CUDA device. native/gpu_encoder/ launches the kernels, and the core decides."""
