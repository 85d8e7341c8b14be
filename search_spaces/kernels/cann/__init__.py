"""CANN's own operators, tiled through a knowledge bank."""
