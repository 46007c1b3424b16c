# Builds for macOS on another system, with the ziglang package of the Python in Python_EXECUTABLE.
set(CMAKE_SYSTEM_NAME Darwin)
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES Python_EXECUTABLE CMAKE_SYSTEM_PROCESSOR)
set(zig "${Python_EXECUTABLE}" -m ziglang)
set(CMAKE_C_COMPILER ${zig} cc -target ${CMAKE_SYSTEM_PROCESSOR}-macos.13.3)
set(CMAKE_CXX_COMPILER ${zig} c++ -target ${CMAKE_SYSTEM_PROCESSOR}-macos.13.3)
set(CMAKE_INSTALL_NAME_TOOL true)
# Zig does not know -bundle, and would link an executable.
set(CMAKE_MODULE_LINKER_FLAGS -shared)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
list(JOIN zig " " zig_command)
foreach(language C CXX)
  set(CMAKE_${language}_CREATE_STATIC_LIBRARY "${zig_command} ar --format=darwin rcs <TARGET> <OBJECTS>")
endforeach()
