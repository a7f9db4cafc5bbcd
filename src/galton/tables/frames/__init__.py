"""Inputs that know their types: frames, Parquet and Arrow."""
