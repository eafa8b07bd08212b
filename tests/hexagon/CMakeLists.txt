# The hexagon device under qemu, and a stand-in for FastRPC's library. The Python tests are CI's stage `hexagon`.

get_target_property(has_hexagon libquern HAS_HEXAGON)
if(NOT has_hexagon)
  return()
endif()

add_library(cdsprpc MODULE stand_in.c)
target_link_libraries(cdsprpc PRIVATE quern_internals)

# qemu loads it, and has no sanitizers.
add_library(hexagon_clock MODULE ${PROJECT_SOURCE_DIR}/bench/qemu_clock.c)
target_compile_options(hexagon_clock PRIVATE -fno-sanitize=all)
target_link_options(hexagon_clock PRIVATE -fno-sanitize=all)

add_executable(test_hexagon test_hexagon.c)
target_link_libraries(test_hexagon PRIVATE test_support)
target_compile_definitions(test_hexagon PRIVATE QN_CLOCK_PLUGIN="$<TARGET_FILE:hexagon_clock>")
add_dependencies(test_hexagon hexagon_clock)
add_test(NAME test_hexagon COMMAND test_hexagon)
set_tests_properties(test_hexagon PROPERTIES TIMEOUT 600)
