# The HTTP server. Without QUERN_SERVER it needs no libmicrohttpd, and only says that it was left out.

# Compiled in every build, so that it is checked in every build.
add_library(server_left_out OBJECT left_out.c)
target_include_directories(server_left_out PRIVATE .. ${PROJECT_SOURCE_DIR}/include)

if(NOT QUERN_SERVER)
  add_library(quern_server STATIC $<TARGET_OBJECTS:server_left_out>)
  target_include_directories(quern_server PUBLIC ..)
  target_link_libraries(quern_server PUBLIC quern_common)
  return()
endif()

pkg_check_modules(SERVER_DEPENDENCIES REQUIRED IMPORTED_TARGET libmicrohttpd>=0.9.71 json-c>=0.14 libutf8proc)

file(GLOB page_files CONFIGURE_DEPENDS page/*)
add_custom_command(
  OUTPUT page_files.c
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/page -DOUTPUT=page_files.c
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed_page.cmake
  DEPENDS embed_page.cmake ${page_files})

file(GLOB sources CONFIGURE_DEPENDS *.c routes/*.c)
list(FILTER sources EXCLUDE REGEX "/left_out\\.c$")
add_library(quern_server STATIC ${sources} ${CMAKE_CURRENT_BINARY_DIR}/page_files.c)
target_include_directories(quern_server PUBLIC ..)
target_link_libraries(quern_server PUBLIC libquern quern_common PRIVATE quern_audio quern_json
                      PkgConfig::SERVER_DEPENDENCIES Threads::Threads m)
