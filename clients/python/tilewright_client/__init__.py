"""Tilewright for other processes: lookups of tilings, and capturing the matmuls of PyTorch code."""

from tilewright_client.answer import Answer, Refused
from tilewright_client.capturing import capture
from tilewright_client.client import Client
from tilewright_client.folding import fold_matmul

__all__ = ["Answer", "Client", "Refused", "capture", "fold_matmul"]
