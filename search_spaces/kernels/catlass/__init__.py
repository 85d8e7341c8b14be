"""Kernels of the CATLASS template library."""
