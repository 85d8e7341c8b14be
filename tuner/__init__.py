"""Finding the best tiling: the cost model, the search, runners, workloads, exports and campaigns."""
