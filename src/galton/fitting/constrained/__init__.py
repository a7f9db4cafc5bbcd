"""A fit under `monotone` or `bounds`: the region that they make, and the fit within it."""
