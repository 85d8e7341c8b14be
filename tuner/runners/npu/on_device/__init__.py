"""The code that runs in the user's environment: the measuring child, and the parts of `export torch`.

It is Python 3.9, and imports only the standard library, torch, torch_npu and this folder.
"""
