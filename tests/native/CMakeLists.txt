option(FASTCHUNK_FUZZ "Build the libFuzzer targets instead of the checks" OFF)

add_library(harness STATIC harness.cpp)
target_link_libraries(harness PUBLIC core)
target_compile_options(harness PRIVATE -Wno-psabi)  # it passes vectors wider than the CPU's
# GCC 12 sees this where an aggregate's vectors are cleaned up after an exception.
target_compile_options(harness PUBLIC $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)

function(add_fuzzer name source)
  add_executable(fuzz_${name} ${source})
  target_compile_definitions(fuzz_${name} PRIVATE FUZZED_FORMATS="${ARGN}")
  target_link_libraries(fuzz_${name} PRIVATE harness -fsanitize=fuzzer)
endfunction()

if(FASTCHUNK_FUZZ)
  add_fuzzer(lz4_block fuzz_lz4_block.cpp)
  add_fuzzer(lz4_frame fuzz_container.cpp lz4_frame)
  add_fuzzer(blosc fuzz_container.cpp blosc)
  add_fuzzer(hdf5 fuzz_container.cpp hdf5)
  add_fuzzer(lzf fuzz_container.cpp lzf)
  add_fuzzer(hdf5_blosc2 fuzz_container.cpp hdf5_blosc2)
  add_fuzzer(shard_index fuzz_shard_index.cpp)
else()
  add_executable(check check.cpp)
  target_link_libraries(check PRIVATE harness)
  if(CMAKE_SYSTEM_NAME STREQUAL Linux)
    target_sources(check PRIVATE slow_storage.cpp many_cores.cpp)
    target_link_options(check PRIVATE "LINKER:--wrap=pread,--wrap=rename,--wrap=pthread_mutex_lock"
      "LINKER:--wrap=_ZNSt18condition_variable10notify_oneEv,--wrap=_ZNSt6thread6detachEv")
  endif()
endif()
