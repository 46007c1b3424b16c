"""HDF5 data sets as a source for `read`. h5py opens the file and supplies the chunk index."""
