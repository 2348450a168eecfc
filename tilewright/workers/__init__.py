"""Runs named tasks on local cores or on a Dask cluster, with a journal to resume from."""
