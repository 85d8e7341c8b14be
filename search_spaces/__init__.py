"""What can be tuned: problems, SoCs, kernels and the schedules that their tilings give."""

from search_spaces.errors import FieldError, InputError
from search_spaces.kernel import Evidence, Kernel, Knob, Rule
from search_spaces.problem import Problem
from search_spaces.registry import KERNELS, get_kernel, kernels_named, register
from search_spaces.schedule import Schedule
from search_spaces.soc import SOCS, Soc, get_soc
from search_spaces.table import Table, Tiling
from search_spaces.target import L2, Refused, Target, targets_for

__all__ = [
    "KERNELS",
    "L2",
    "SOCS",
    "Evidence",
    "FieldError",
    "InputError",
    "Kernel",
    "Knob",
    "Problem",
    "Refused",
    "Rule",
    "Schedule",
    "Soc",
    "Table",
    "Target",
    "Tiling",
    "get_kernel",
    "get_soc",
    "kernels_named",
    "register",
    "targets_for",
]
