# The upstream codecs, compiled statically from pinned source archives that pip fetches.
set(FASTCHUNK_ARCHIVES "${CMAKE_BINARY_DIR}/archives" CACHE PATH
    "Folder that holds, or receives, the archives named in cpp/upstream/requirements.txt")

set(requirements "${CMAKE_CURRENT_LIST_DIR}/requirements.txt")
file(STRINGS "${requirements}" pins REGEX "==")
foreach(pin IN LISTS pins)
  string(REGEX MATCH "^(.+)==(.+) --hash=sha256:(.+)$" _ "${pin}")
  set(folder "${CMAKE_MATCH_1}-${CMAKE_MATCH_2}")
  set(pinned_hash "${CMAKE_MATCH_3}")
  set(${CMAKE_MATCH_1}_root "${CMAKE_BINARY_DIR}/upstream/${folder}")
  set(archive "${FASTCHUNK_ARCHIVES}/${folder}.tar.gz")
  if(NOT EXISTS "${archive}")
    set(backends "${CMAKE_BINARY_DIR}/backends")
    foreach(module setuptools/__init__ setuptools/build_meta scikit_build_core/__init__
                   scikit_build_core/build)
      configure_file("${CMAKE_CURRENT_LIST_DIR}/metadata_only.py" "${backends}/${module}.py" COPYONLY)
    endforeach()
    execute_process(
      COMMAND "${CMAKE_COMMAND}" -E env --modify "PYTHONPATH=path_list_prepend:${backends}"
              "${Python_EXECUTABLE}" -m pip download --quiet --no-deps --require-hashes
              --no-build-isolation --use-pep517
              --no-binary blosc,deflate,zstandard -r "${requirements}"
              --dest "${FASTCHUNK_ARCHIVES}"
      COMMAND_ERROR_IS_FATAL ANY)
  endif()
  file(SHA256 "${archive}" hash)
  if(NOT hash STREQUAL pinned_hash)
    message(FATAL_ERROR "${archive} does not have the pinned hash")
  endif()
  file(ARCHIVE_EXTRACT INPUT "${archive}" DESTINATION "${CMAKE_BINARY_DIR}/upstream")
endforeach()

set(blosc "${blosc_root}/blosc/c-blosc")
set(lz4 "${blosc}/internal-complibs/lz4-1.10.0")
set(xxhash "${blosc}/internal-complibs/zstd-1.5.6/common")
# As one file, zstd lacks the assembly of its Huffman decoder, which costs at most 1%.
set(zstd "${zstandard_root}/zstd")
set(deflate "${deflate_root}/libdeflate")

file(GLOB deflate_sources "${deflate}/lib/*.c" "${deflate}/lib/*/cpu_features.c")
add_library(upstream STATIC "${zstd}/zstd.c" ${deflate_sources} "${lz4}/lz4.c" "${lz4}/lz4hc.c"
            "${blosc}/blosc/blosclz.c" "${blosc}/blosc/fastcopy.c")
target_include_directories(upstream SYSTEM PUBLIC "${zstd}" "${xxhash}" "${deflate}" "${lz4}"
                           "${blosc}/blosc")
# zstd is no faster at -O3.
target_compile_options(upstream PRIVATE -O2 -ffunction-sections -fno-sanitize=undefined)
set_source_files_properties("${lz4}/lz4.c" "${lz4}/lz4hc.c" "${blosc}/blosc/blosclz.c" PROPERTIES
                            COMPILE_OPTIONS -O3)

if(SKBUILD)
  set(licences "${SKBUILD_METADATA_DIR}/licenses")
  install(FILES "${deflate}/COPYING" DESTINATION "${licences}" RENAME libdeflate.txt)
  install(FILES "${blosc}/LICENSE.txt" DESTINATION "${licences}" RENAME c-blosc.txt)
  install(FILES "${zstd}/LICENSE" DESTINATION "${licences}" RENAME zstd-and-xxhash.txt)
  install(DIRECTORY "${blosc}/LICENSES/" DESTINATION "${licences}" FILES_MATCHING REGEX "FASTLZ|LZ4")
endif()
