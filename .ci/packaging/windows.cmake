# Builds for Windows, on any system, with the ziglang package of the Python in Python_EXECUTABLE.
if(NOT CMAKE_HOST_WIN32)
  set(CMAKE_SYSTEM_NAME Windows)
  set(CMAKE_SYSTEM_PROCESSOR AMD64)
endif()
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES Python_EXECUTABLE)
execute_process(COMMAND "${Python_EXECUTABLE}" -c "import ziglang; print(ziglang.__path__[0], end='')"
                OUTPUT_VARIABLE zig_folder COMMAND_ERROR_IS_FATAL ANY)
find_program(zig zig PATHS "${zig_folder}" NO_DEFAULT_PATH NO_CACHE REQUIRED)
# Without a target, Zig would compile for the CPU of this machine alone.
set(CMAKE_C_COMPILER "${zig}" cc -target x86_64-windows-gnu)
set(CMAKE_CXX_COMPILER "${zig}" c++ -target x86_64-windows-gnu)
set(CMAKE_RC_COMPILER "${zig}")  # CMake asks for one, though nothing needs it.
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
foreach(language C CXX)
  set(CMAKE_${language}_CREATE_STATIC_LIBRARY "\"${zig}\" ar rcs <TARGET> <OBJECTS>")
endforeach()
