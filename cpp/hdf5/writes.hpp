// Writes to a dataset. These run no signal handlers, so each is complete and atomic, like h5py's.
#pragma once

#include "hdf5/dataset.hpp"
#include "write/job.hpp"

namespace fastchunk::hdf5 {

// The calling thread has HDF5 store one batch of chunks while the other threads encode the next.
// `batches` has the number of chunks in each.
void write(const Dataset& dataset, const WriteJob& job, std::span<const size_t> batches);

// Stores a chunk that is already encoded. `is_new` says that the dataset has no old chunks.
void store(const Dataset& dataset, const Encoding& encoding, Position chunk, Bytes stored,
           bool is_new, const Kernels& kernels);

}  // namespace fastchunk::hdf5
