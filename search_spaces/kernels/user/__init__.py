"""Users' own kernels, each described by a TOML file."""

from search_spaces.kernels.user.definition import Definition
from search_spaces.kernels.user.file import KernelFile, is_kernel_file, kernel_of, read_kernel_file
from search_spaces.kernels.user.plain import UserKernel, kernel_with_commands

__all__ = [
    "Definition",
    "KernelFile",
    "UserKernel",
    "is_kernel_file",
    "kernel_of",
    "kernel_with_commands",
    "read_kernel_file",
]
