"""Arrays in npy, npz, IDX, HDF5 and Zarr."""
