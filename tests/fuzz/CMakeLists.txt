# One program with every fuzz target. Other builds only know how to compile its files, for clang-tidy.

file(GLOB sources CONFIGURE_DEPENDS *.c)
if(NOT QUERN_FUZZ)
  add_library(fuzz OBJECT EXCLUDE_FROM_ALL ${sources})
  target_link_libraries(fuzz PRIVATE test_support)
  return()
endif()

# Converting numbers has no branch worth reaching, and is several times as slow while it is watched.
target_compile_options(libquern PRIVATE -fsanitize=fuzzer-no-link)
file(GLOB arithmetic ${PROJECT_SOURCE_DIR}/src/quant/*.c ${PROJECT_SOURCE_DIR}/src/audio/*.c)
set_source_files_properties(${arithmetic} ${PROJECT_SOURCE_DIR}/src/base/hash.c TARGET_DIRECTORY libquern
                            PROPERTIES COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link)

add_executable(fuzz ${sources})
target_link_libraries(fuzz PRIVATE test_support)
set(wrapped qn_os_map qn_os_unmap qn_os_time qn_os_seed qn_os_available_memory qn_jinja_format_time
            qn_jinja_begin_run qn_jinja_allow_steps qn_grammar_create)
list(TRANSFORM wrapped PREPEND LINKER:--wrap=)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer ${wrapped})
