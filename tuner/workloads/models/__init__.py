"""Turns a Hugging Face `config.json` into the matmuls of one step on one rank."""
