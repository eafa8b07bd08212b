# The library. Sources are found by pattern, so a new family, pass or op needs no line here.

set(dependencies json-c libpcre2-8 libutf8proc kissfft-float zlib)
pkg_check_modules(LIBRARY_DEPENDENCIES REQUIRED IMPORTED_TARGET GLOBAL ${dependencies})
if(LIBRARY_DEPENDENCIES_json-c_VERSION VERSION_LESS 0.15)
  message(FATAL_ERROR "Quern needs json-c 0.15 or later, and this is ${LIBRARY_DEPENDENCIES_json-c_VERSION}")
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/device/(cpu/kernels|cuda|hexagon|opencl)/")

add_library(libquern STATIC ${sources})
set_target_properties(libquern PROPERTIES OUTPUT_NAME quern DEPENDENCIES "${dependencies}")
target_compile_definitions(libquern PRIVATE QN_VERSION="${PROJECT_VERSION}")
target_include_directories(libquern PUBLIC ${PROJECT_SOURCE_DIR}/include PRIVATE .)
target_link_libraries(libquern PRIVATE PkgConfig::LIBRARY_DEPENDENCIES Threads::Threads m)

# The CPU kernels, once for each ISA. The program chooses among them when it runs.
include(${PROJECT_SOURCE_DIR}/cmake/kernels.cmake)
if(QUERN_SANITIZE)
  quern_unroll_busy_kernels()
endif()
quern_add_kernels(libquern generic 4)
if(QUERN_FUZZ) # the others would take longer to compile than all the rest
  target_compile_definitions(libquern PRIVATE QN_GENERIC_ONLY)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  quern_add_kernels(libquern avx2 8 -mavx2 -mfma -mf16c -mtune=haswell)

  set(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni -mfma -mf16c -mtune=icelake-server)
  quern_add_kernels(libquern avx512 16 ${avx512})
  quern_add_kernel_variant(libquern avx512bf16 16 BASE avx512 FLAGS ${avx512} -mavx512bf16
                           OWN matmul_float.c peak.c table.c
                           SHARES row_kernels stagers int_matmul low_bit_matmul bounded_matmul attention_kernels
                                  recurrent_kernels)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64|ARM64)$")
  quern_add_arm_kernels(libquern)
endif()

include(${PROJECT_SOURCE_DIR}/cmake/opencl.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/cuda.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/hexagon.cmake)

# For tests and diagnostic commands, which see the library's own headers.
add_library(quern_internals INTERFACE)
target_include_directories(quern_internals INTERFACE .)
target_link_libraries(quern_internals INTERFACE libquern PkgConfig::LIBRARY_DEPENDENCIES Threads::Threads m)
