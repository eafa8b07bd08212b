# The HTTP server. Without QUERN_SERVER it needs no libmicrohttpd, and only says that it was left out.

# Compiled in every build, so that it is checked in every build.
add_library(server_left_out OBJECT left_out.c)
target_include_directories(server_left_out PRIVATE .. ${PROJECT_SOURCE_DIR}/include)

if(NOT QUERN_SERVER)
  add_library(quern_server STATIC $<TARGET_OBJECTS:server_left_out>)
  target_include_directories(quern_server PUBLIC ..)
  return()
endif()

pkg_check_modules(SERVER_DEPENDENCIES REQUIRED IMPORTED_TARGET libmicrohttpd>=0.9.71 json-c>=0.14 libutf8proc)

file(GLOB sources CONFIGURE_DEPENDS *.c routes/*.c)
list(FILTER sources EXCLUDE REGEX "/left_out\\.c$")
add_library(quern_server STATIC ${sources})
target_include_directories(quern_server PUBLIC ..)
target_link_libraries(quern_server PUBLIC libquern PRIVATE PkgConfig::SERVER_DEPENDENCIES Threads::Threads m)
