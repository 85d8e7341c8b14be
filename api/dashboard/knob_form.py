"""Reads the knobs of the What if form, and tells the user's values from those that the page filled in.

Beside its knobs the form sends `knobs_of`, the kernel that they belong to; `shown`, the values that the page
filled in; and `own`, if those already were the user's. A link has only the knobs.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from search_spaces import KERNELS, Kernel, Target, Tiling
from search_spaces.values import is_blank


@dataclass(frozen=True)
class KnobForm:
    kernel: Kernel
    values: Mapping[str, str]
    shown: str
    is_own: bool

    @classmethod
    def filled(cls, kernel: Kernel, tiling: Tiling, *, is_own: bool) -> "KnobForm":
        values = {name: str(tiling.get(name, "")) for name in kernel.knob_names}
        return cls(kernel, values, ",".join(values.values()), is_own)

    @classmethod
    def sent(cls, query: Mapping[str, str], linked: Kernel | None = None) -> "KnobForm | None":
        """Read the form as it was typed. `linked` is the kernel that a link's knobs are taken for."""
        kernel = KERNELS.get(query.get("knobs_of", ""), linked)
        if kernel is None:
            return None
        values = {name: query.get(name, "") for name in kernel.knob_names}
        return cls(kernel, values, query.get("shown", ""), bool(query.get("own")))

    @property
    def _before(self) -> dict[str, str]:
        return dict(zip(self.kernel.knob_names, self.shown.split(","), strict=False))

    @property
    def is_users(self) -> bool:
        """Say whether the user has set any knob. If not, another problem gets its own best tiling."""
        return self.is_own or any(value != self._before.get(name, "") for name, value in self.values.items())

    def tiling(self, target: Target) -> Tiling:
        """Read the values. A knob that stood at its default follows the knobs that this default depends on.

        So `l0_m` follows `l1_m`, until the user sets the two apart.
        """
        kernel, asked = self.kernel, (target.problem, target.soc)
        typed = kernel.parse_tiling(*asked, self.values)
        if is_blank(self.shown):
            return typed
        before = kernel.parse_tiling(*asked, self._before)
        old, new = kernel.defaults(*asked, before), kernel.defaults(*asked, typed)
        return typed | {name: new[name] for name in typed if typed[name] == before[name] == old.get(name)}
