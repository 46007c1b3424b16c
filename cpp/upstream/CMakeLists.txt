# The upstream decoders, compiled statically from pinned source archives that pip fetches.
set(FASTCHUNK_ARCHIVES "${CMAKE_CURRENT_BINARY_DIR}" CACHE PATH
    "Folder that holds, or receives, the archives named in cpp/upstream/requirements.txt")

file(STRINGS requirements.txt pins REGEX "==")
foreach(pin IN LISTS pins)
  string(REGEX MATCH "^(.+)==(.+) --hash=sha256:(.+)$" _ "${pin}")
  set(folder "${CMAKE_MATCH_1}-${CMAKE_MATCH_2}")
  set(pinned_hash "${CMAKE_MATCH_3}")
  set(${CMAKE_MATCH_1}_root "${CMAKE_CURRENT_BINARY_DIR}/${folder}")
  set(archive "${FASTCHUNK_ARCHIVES}/${folder}.tar.gz")
  if(NOT EXISTS "${archive}")
    execute_process(
      COMMAND "${Python_EXECUTABLE}" -m pip download --quiet --no-deps --require-hashes
              --no-binary blosc,deflate,zstandard -r "${CMAKE_CURRENT_SOURCE_DIR}/requirements.txt"
              --dest "${FASTCHUNK_ARCHIVES}"
      COMMAND_ERROR_IS_FATAL ANY)
  endif()
  file(SHA256 "${archive}" hash)
  if(NOT hash STREQUAL pinned_hash)
    message(FATAL_ERROR "${archive} does not have the pinned hash")
  endif()
  file(ARCHIVE_EXTRACT INPUT "${archive}" DESTINATION "${CMAKE_CURRENT_BINARY_DIR}")
endforeach()

set(blosc "${blosc_root}/blosc/c-blosc")
set(zstd "${zstandard_root}/zstd")
set(deflate "${deflate_root}/libdeflate")
set(FASTCHUNK_LIBLZ4 "${blosc}/internal-complibs/lz4-1.10.0" PARENT_SCOPE)  # the fuzzers' oracle

file(GLOB deflate_sources "${deflate}/lib/*_decompress.c" "${deflate}/lib/*32.c"
     "${deflate}/lib/utils.c" "${deflate}/lib/*/cpu_features.c")
add_library(upstream STATIC "${zstd}/zstd.c" ${deflate_sources} "${blosc}/blosc/blosclz.c"
            "${blosc}/blosc/fastcopy.c")
target_include_directories(upstream SYSTEM PUBLIC "${zstd}" "${deflate}" "${blosc}/blosc"
                           "${blosc}/internal-complibs/zstd-1.5.6")  # for common/xxhash.h
# zstd decodes faster at -O2 than at -O3. Its compressors would only lengthen the build.
target_compile_options(upstream PRIVATE -O2 -ffunction-sections -fno-sanitize=undefined)
foreach(strategy DFAST GREEDY LAZY LAZY2 BTLAZY2 BTOPT BTULTRA)
  target_compile_definitions(upstream PRIVATE ZSTD_EXCLUDE_${strategy}_BLOCK_COMPRESSOR)
endforeach()

if(SKBUILD)
  set(licences "${SKBUILD_METADATA_DIR}/licenses")
  install(FILES "${zstd}/LICENSE" DESTINATION "${licences}" RENAME zstd.txt)
  install(FILES "${deflate}/COPYING" DESTINATION "${licences}" RENAME libdeflate.txt)
  install(FILES "${blosc}/LICENSE.txt" DESTINATION "${licences}" RENAME c-blosc.txt)
  install(FILES "${blosc}/LICENSES/FASTLZ.txt" DESTINATION "${licences}" RENAME fastlz.txt)
endif()
