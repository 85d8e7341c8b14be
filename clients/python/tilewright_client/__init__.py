"""Tilewright for other processes: lookups of tilings, and capturing or speeding up PyTorch's matmuls."""

from tilewright_client.answer import Answer, Refused
from tilewright_client.capturing import capture
from tilewright_client.client import Client
from tilewright_client.enabling import disable, enable, stats
from tilewright_client.folding import fold_matmul

__all__ = ["Answer", "Client", "Refused", "capture", "disable", "enable", "fold_matmul", "stats"]
