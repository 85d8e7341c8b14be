"""Builds, launches and chooses tuned kernels. `enable()`, `export torch` and the `npu` runner all use it.

`export torch` joins these files into one module. So they import each other only as `from .file import name`,
and no two of them define the same name. `build` and `winners` need no torch.
"""
