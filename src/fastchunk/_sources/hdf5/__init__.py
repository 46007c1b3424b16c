"""HDF5 data sets as sources. h5py opens the file and supplies the chunk index."""
