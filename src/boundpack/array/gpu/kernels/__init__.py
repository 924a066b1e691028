"""The array decoder's kernels, each written once for CUDA and WGSL, with its job record."""
