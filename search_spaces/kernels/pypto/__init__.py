"""PyPTO, which builds a graph of tile operations from Python."""
