"""The same kernels and analyses on Dask. `boxloss.dask` is the public face."""
