"""Blocks of a design matrix, their products, and the factorisations that solve with them."""
