"""Two fifths of `import torch` go on graph tracing, which few tests use, and the tests start many."""

import os
import sys
from types import ModuleType

if not os.environ.get("STAND_IN_TRACING"):
    for name in ("torch._meta_registrations", "torch.export"):
        sys.modules[name] = ModuleType(name)
