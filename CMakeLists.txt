cmake_minimum_required(VERSION 3.25)
# Visual Studio cannot compile the kernels' vector types.
if(CMAKE_HOST_WIN32 AND NOT CMAKE_TOOLCHAIN_FILE)
  set(CMAKE_TOOLCHAIN_FILE "${CMAKE_CURRENT_SOURCE_DIR}/.ci/packaging/windows.cmake")
endif()
project(fastchunk LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
option(FASTCHUNK_WERROR "Treat warnings as errors" OFF)
option(FASTCHUNK_SYSTEM_LIBRARIES "Link the codecs that pkg-config finds, and download nothing" OFF)

find_package(Threads REQUIRED)
find_package(Python REQUIRED COMPONENTS Interpreter)
if(FASTCHUNK_SYSTEM_LIBRARIES)
  include(cpp/upstream/system.cmake)
else()
  include(cpp/upstream/bundled.cmake)
endif()

if(WIN32)
  set(system windows)
  add_compile_definitions(NOMINMAX WIN32_LEAN_AND_MEAN)
else()
  set(system posix)
endif()
file(GLOB core_sources CONFIGURE_DEPENDS cpp/base/*.cpp cpp/io/*.cpp cpp/*/${system}/*.cpp cpp/codecs/*.cpp
     cpp/geometry/*.cpp cpp/engine/*.cpp cpp/read/*.cpp cpp/reduce/*.cpp cpp/write/*.cpp cpp/hdf5/*.cpp)
add_library(core STATIC ${core_sources} cpp/kernels/dispatch.cpp cpp/kernels/portable.cpp)
target_include_directories(core PUBLIC cpp)
target_link_libraries(core PUBLIC upstream Threads::Threads)
target_compile_options(core PUBLIC -Wall -Wextra -Wpedantic -Wshadow
                       $<$<BOOL:${FASTCHUNK_WERROR}>:-Werror>)
# No code looks at floating-point flags, and saying so lets casts be vectorised. A fused multiply-add
# would round differently from NumPy.
target_compile_options(core PUBLIC -fno-trapping-math -ffp-contract=off)

# Only these files are compiled for more than the baseline CPU; dispatch.cpp picks among them.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(core PRIVATE cpp/kernels/avx2.cpp cpp/kernels/avx512.cpp)
  set(avx2 -mavx2 -mbmi -mbmi2)
  set_source_files_properties(cpp/kernels/avx2.cpp PROPERTIES COMPILE_OPTIONS "${avx2}")
  set_source_files_properties(cpp/kernels/avx512.cpp PROPERTIES
                              COMPILE_OPTIONS "${avx2};-mavx512f;-mavx512bw;-mavx512vl")
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  target_sources(core PRIVATE cpp/kernels/neon.cpp)
endif()

if(SKBUILD)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  file(GLOB binding_sources CONFIGURE_DEPENDS cpp/binding/*.cpp)
  pybind11_add_module(_core NO_EXTRAS ${binding_sources})
  target_link_libraries(_core PRIVATE core)
  if(WIN32)  # When it is built on another system, pybind11 would give it that one's suffix.
    set_target_properties(_core PROPERTIES SUFFIX .pyd)
  endif()
  # Export the entry point alone, or our codecs could displace another library's.
  if(APPLE)
    file(CONFIGURE OUTPUT exports.txt CONTENT "_PyInit__core\n")
    target_link_options(_core PRIVATE "LINKER:-exported_symbols_list,${CMAKE_BINARY_DIR}/exports.txt")
  elseif(NOT WIN32)
    file(CONFIGURE OUTPUT exports.map CONTENT "{ global: PyInit__core; local: *; };")
    target_link_options(_core PRIVATE "LINKER:--version-script=${CMAKE_BINARY_DIR}/exports.map"
                        "LINKER:--gc-sections")
  endif()
  install(TARGETS _core DESTINATION fastchunk)
else()
  add_subdirectory(tests/native)
endif()
