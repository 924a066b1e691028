"""Where decoders put their results: the device, the arrays and tensors, and the size limit."""
