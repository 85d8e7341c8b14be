"""What a user says about a search: how long it is, and what chooses its trials."""

from dataclasses import dataclass
from importlib.util import find_spec

from search_spaces import FieldError
from search_spaces.values import parse_choice

OUR_SAMPLER = "tilewright"
OPTUNA_SAMPLERS = {
    "tpe": "TPESampler",
    "random": "RandomSampler",
    "gp": "GPSampler",
    "cmaes": "CmaEsSampler",
    "nsgaii": "NSGAIISampler",
    "qmc": "QMCSampler",
}
MAX_TRIALS, MAX_SEED = 100_000, 2**31 - 1
_NEEDED_PACKAGES = {"gp": "torch", "cmaes": "cmaes"}


def parse_sampler(text: str) -> str:
    """Take a sampler's short name, or that of its class in Optuna."""
    names = {name: name for name in (OUR_SAMPLER, *OPTUNA_SAMPLERS)}
    classes = {title.lower(): name for name, title in OPTUNA_SAMPLERS.items()}
    return parse_choice("sampler", text, names | classes)


@dataclass(frozen=True)
class Budget:
    trials: int = 32
    """Measurements for one problem, over all of its kernels, re-timings included."""
    seed: int = 0
    sampler: str = OUR_SAMPLER

    def __post_init__(self) -> None:
        if self.trials < 1 or self.trials > MAX_TRIALS:
            raise FieldError("budget", f"must be from 1 to {MAX_TRIALS:,}")
        if self.seed < 0 or self.seed > MAX_SEED:
            raise FieldError("seed", f"must be from 0 to {MAX_SEED:,}")
        object.__setattr__(self, "sampler", parse_sampler(self.sampler))
        if (package := _NEEDED_PACKAGES.get(self.sampler)) and not find_spec(package):
            raise FieldError("sampler", f"Optuna's {self.sampler} sampler needs `pip install {package}`")
