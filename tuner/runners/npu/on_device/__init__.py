"""The measuring child, which runs in the user's environment.

It is Python 3.9, and imports only the standard library, torch, torch_npu, this folder and
`tilewright_client._npu`.
"""
