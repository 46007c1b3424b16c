# The upstream codecs as the system has them. Nothing is downloaded.
find_package(PkgConfig REQUIRED)
pkg_check_modules(codecs REQUIRED IMPORTED_TARGET GLOBAL libzstd>=1.4 libdeflate>=1.15 liblz4>=1.9
                  libxxhash blosc>=1.21)
add_library(upstream INTERFACE)
target_link_libraries(upstream INTERFACE PkgConfig::codecs)
target_compile_definitions(upstream INTERFACE FASTCHUNK_SYSTEM_BLOSC)
