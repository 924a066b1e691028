"""GPU kernels for one stream, with its sizes and weights baked in and its networks unrolled."""
