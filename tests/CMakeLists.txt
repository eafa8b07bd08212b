# Each unit/test_NAME.c is one cmocka program. They share the helpers in support/.

pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
set(is_slow 0)
if(QUERN_SANITIZE OR CMAKE_C_FLAGS MATCHES --coverage)
  set(is_slow 1)
endif()
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC quern_internals PkgConfig::CMOCKA)
target_compile_definitions(test_support PUBLIC QN_TEST_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures"
                           QN_TEST_SLOW_BUILD=${is_slow} PRIVATE QN_TEST_DATA="${QUERN_TEST_DATA}")

add_subdirectory(fuzz)
if(QUERN_FUZZ)
  return()
endif()

file(GLOB unit_sources CONFIGURE_DEPENDS unit/test_*.c)
if(APPLE) # its linker cannot wrap a function
  list(FILTER unit_sources EXCLUDE REGEX test_transcription_memory)
endif()
foreach(source ${unit_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600)
endforeach()
target_link_libraries(test_flights PRIVATE quern_worker)
if(TARGET test_transcription_memory)
  target_link_options(test_transcription_memory PRIVATE LINKER:--wrap=calloc LINKER:--wrap=realloc)
endif()

add_executable(write_tiny_model tools/write_tiny_model.c)
target_link_libraries(write_tiny_model PRIVATE test_support)

add_executable(pass_limit tools/pass_limit.c)
target_link_libraries(pass_limit PRIVATE libquern)

add_executable(walk_schemas tools/walk_schemas.c)
target_link_libraries(walk_schemas PRIVATE test_support)

add_executable(schema_cost ${PROJECT_SOURCE_DIR}/bench/schema_cost.c)
target_link_libraries(schema_cost PRIVATE quern_internals)

add_executable(speech_logits tools/speech_logits.c)
target_link_libraries(speech_logits PRIVATE test_support)

add_executable(transcribe_samples tools/transcribe_samples.c)
target_link_libraries(transcribe_samples PRIVATE test_support)

add_executable(analyse_audio tools/analyse_audio.c)
target_link_libraries(analyse_audio PRIVATE quern_internals)

add_subdirectory(emulated)
add_subdirectory(faults)
add_subdirectory(gpu)
add_subdirectory(cuda)
add_subdirectory(hexagon)
