"""The GPU's kernels. One set of graphs gives general kernels, and those baked for one picture.

native/core/image/gpu_plan.hpp says how they are launched.
"""
