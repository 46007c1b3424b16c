"""HDF5 datasets as sources. h5py opens the file and supplies the chunk index."""
