"""Triton-Ascend, which compiles block programs written in Python."""
