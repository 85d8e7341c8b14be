"""Two fifths of `import torch` go on graph tracing, which no stand-in uses, and the tests start many."""

import sys
from types import ModuleType

for name in ("torch._meta_registrations", "torch.export"):
    sys.modules[name] = ModuleType(name)
