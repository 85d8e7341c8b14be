"""Lets transformers say what a model's layers are, by running one step of it without weights.

`process` starts the child process in which the other modules run. They need the `models` extra.
"""
