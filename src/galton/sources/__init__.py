"""Where blocks live: memory, disk or a Dask cluster. Every fit is a few passes over a source."""
