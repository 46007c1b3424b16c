#pragma once

#include <memory>

#include "base/system.hpp"

namespace fastchunk {

// The thread-local slot for each type of Value. It is created at load time, because a lazy static
// could be half initialised when another thread forks.
template <class Value>
inline const system::ThreadSlot kSlotOf([](void* value) { delete static_cast<Value*>(value); });

// Returns this thread's Value, and creates it on first use. If memory runs out this throws, whereas
// a thread_local variable would abort the process.
template <class Value>
Value& per_thread() {
  if (void* value = kSlotOf<Value>.get()) return *static_cast<Value*>(value);
  auto fresh = std::make_unique<Value>();
  kSlotOf<Value>.set(fresh.get());
  return *fresh.release();
}

}  // namespace fastchunk
