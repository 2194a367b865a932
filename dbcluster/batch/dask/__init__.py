"""The job on a Dask cluster, from files to a folder of Parquet parts."""
