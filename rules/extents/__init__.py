"""Bounds on the elements of each operator's output, for the nodes that take them as indices."""
