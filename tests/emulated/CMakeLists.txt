# Kernels for processors that this machine may not be.

if(TARGET kernels_neon)
  foreach(name models long_attention)
    add_executable(test_arm_${name} arm/test_${name}.c)
    target_link_libraries(test_arm_${name} PRIVATE test_support)
    add_test(NAME test_arm_${name} COMMAND test_arm_${name})
  endforeach()

  # What test_arm.py runs.
  add_custom_target(arm_tests)
  add_dependencies(arm_tests test_arm_models test_arm_long_attention test_whisper test_engine_same_bits test_cpu_threads
                   test_cpu_ops test_bounded test_pool test_model_cache test_stored_layouts test_json test_jinja_language write_tiny_model)
endif()

# The benchmarks compile their plugin for qemu themselves. Here it is only checked.
add_library(qemu_clock OBJECT ${PROJECT_SOURCE_DIR}/bench/qemu_clock.c)

if(NOT TARGET kernels_avx512)
  return()
endif()

find_path(SIMDE_INCLUDE_DIR simde/x86/avx512/dpbusd.h)
if(NOT SIMDE_INCLUDE_DIR)
  message(WARNING "The emulated AVX-512 test is skipped: it needs SIMDe")
  return()
endif()

add_executable(test_avx512 test_avx512.c)
target_link_libraries(test_avx512 PRIVATE test_support)
add_test(NAME test_avx512 COMMAND test_avx512)

quern_add_kernels(test_avx512 emulated 16 -mavx2 -mfma -mf16c -Wno-psabi -O1)
target_include_directories(kernels_emulated PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_include_directories(kernels_emulated SYSTEM PRIVATE ${SIMDE_INCLUDE_DIR})
target_compile_definitions(kernels_emulated PRIVATE QN_COMPACT_KERNELS
                           QN_EMULATED_INTRINSICS="emulated/avx512_intrinsics.h")
