# The injector stands in front of gcc's AddressSanitizer and glibc, so only such a build has it.

if(QUERN_SANITIZE MATCHES "address" AND CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_NAME STREQUAL "Linux")
  set(kind SHARED)
  add_executable(library_faults audio.c loop.c planted.c work.c)
  target_link_libraries(library_faults PRIVATE test_support quern_audio fault_injector)
elseif(CMAKE_SYSTEM_NAME STREQUAL "Linux") # for clang-tidy
  set(kind OBJECT EXCLUDE_FROM_ALL)
  add_library(library_faults ${kind} audio.c loop.c planted.c work.c)
  target_link_libraries(library_faults PRIVATE test_support quern_audio)
else()
  return()
endif()

add_library(fault_injector ${kind} injector.c calls.c)
set_target_properties(fault_injector PROPERTIES C_VISIBILITY_PRESET default)
target_include_directories(fault_injector PRIVATE ..)
target_compile_options(fault_injector PRIVATE -fno-sanitize=all -fno-builtin -U_FORTIFY_SOURCE)
