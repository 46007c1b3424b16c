// Which chunks a call touches, and where their elements go.
#pragma once

#include <memory>

#include "geometry/placement.hpp"
#include "geometry/positions.hpp"

namespace fastchunk {

// How an array is cut up.
struct Grid {
  std::vector<int64_t> chunk_shape;
  std::vector<size_t> order;             // the axes as a chunk stores them, slowest first
  std::vector<int64_t> chunks_per_blob;  // along each axis; empty unless there are shards

  size_t rank() const { return chunk_shape.size(); }
  size_t elements() const;
  bool operator==(const Grid&) const = default;
};

// The caller's array: what a read fills, or what a write takes its values from.
struct View {
  uint8_t* data = nullptr;
  size_t element_size = 1;
  std::vector<int64_t> strides;  // one for each of its own axes
};

// The chunks that a query touches. They are numbered in the best order for processing, and the
// blobs that hold them are numbered in C order. A chunk has one or more targets, each with its own
// Placement.
class Targets {
 public:
  Targets(const Targets&) = delete;
  Targets& operator=(const Targets&) = delete;
  virtual ~Targets() = default;

  const Grid& grid() const { return grid_; }
  // Returns the shape that the View must have.
  const std::vector<int64_t>& shape() const { return shape_; }
  const Positions& chunks() const { return chunks_; }
  const Positions& blobs() const { return blob_of_.empty() ? chunks_ : blobs_; }
  size_t blob_of(size_t chunk) const { return blob_of_.empty() ? chunk : blob_of_[chunk]; }

  // True if the targets come from one selection, rather than from boxes or points.
  virtual bool is_selection() const { return false; }
  // True if all of the chunk is selected. If `shape` is given, only the part of the chunk that lies
  // within an array of that shape counts. For boxes and points this is always false.
  virtual bool covers(size_t /*chunk*/, std::span<const int64_t> /*shape*/) const { return false; }
  // Returns how many selections, boxes or points touch the chunk.
  virtual size_t queries_in(size_t /*chunk*/) const { return 1; }
  // Returns how many targets the chunk has. All of its points together make one target.
  virtual size_t count_in(size_t /*chunk*/) const { return 1; }
  virtual void place(size_t chunk, size_t nth, const View& view, Placement& placement) const = 0;

 protected:
  explicit Targets(const Grid& grid) : grid_(grid), chunks_(grid.rank()), blobs_(grid.rank()) {}

  // Stores the chunks, which must be distinct, and numbers their blobs. If there are many shards,
  // it also reorders the chunks so that only a few shards are open at a time.
  void set_chunks(Positions chunks, bool are_in_c_order);
  // Returns a chunk's number in the list that `set_chunks` was given.
  size_t as_given(size_t chunk) const { return as_given_.empty() ? chunk : as_given_[chunk]; }

  const Grid& grid_;
  std::vector<int64_t> shape_;

 private:
  Positions chunks_;
  Positions blobs_;
  std::vector<size_t> blob_of_;  // empty if chunk i is blob i
  std::vector<size_t> as_given_;
};

// The `targets_of` functions below return Targets that keep references to their arguments. All
// indices must lie within the array.

struct Selection {
  struct Axis {
    Picks picks;
    bool is_dropped = false;  // True if the View lacks this axis, as after an integer index.
  };
  std::vector<Axis> axes;

  std::vector<int64_t> shape() const;
};
std::unique_ptr<Targets> targets_of(const Grid& grid, const Selection& selection);

// Boxes of one shape, stacked along a new first axis. If `lengths` is set, each box has its own
// length along axis 0, and the boxes are concatenated along that axis instead.
struct Boxes {
  std::span<const int64_t> starts;  // a row for each box
  size_t count;
  std::vector<int64_t> shape;
  std::optional<std::span<const int64_t>> lengths;
};
std::unique_ptr<Targets> targets_of(const Grid& grid, const Boxes& boxes, unsigned threads = 1);

// Points are placed in a View with one axis. Point i goes to element `positions[i]`, or to element
// i if `positions` is null.
struct Points {
  std::vector<const int64_t*> indices;  // `count` for each axis
  size_t count;
  const int64_t* positions = nullptr;
};
std::unique_ptr<Targets> targets_of(const Grid& grid, const Points& points, unsigned threads);

}  // namespace fastchunk
