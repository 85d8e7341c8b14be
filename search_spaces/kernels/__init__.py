"""One module for each kernel. `search_spaces.registry` lists them."""
