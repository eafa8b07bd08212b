# Kernels for processors that this machine may not be.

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
