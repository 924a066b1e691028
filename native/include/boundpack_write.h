/* Include boundpack.h, not this. */
