# Compiles the CPU kernels for one ISA, with vectors of `lanes` floats and the remaining arguments as compiler flags,
# and adds them to `target`.
function(quern_add_kernels target isa lanes)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/device/cpu/kernels/*.c)
  quern_compile_kernels(${target} ${isa} ${lanes} "${sources}" ${ARGN})
endfunction()

# An ISA that differs from BASE only in the files of OWN. It takes the symbols of SHARES from BASE.
function(quern_add_kernel_variant target isa lanes)
  cmake_parse_arguments(PARSE_ARGV 3 variant "" BASE "OWN;SHARES;FLAGS")
  list(TRANSFORM variant_OWN PREPEND ${PROJECT_SOURCE_DIR}/src/device/cpu/kernels/)
  quern_compile_kernels(${target} ${isa} ${lanes} "${variant_OWN}" ${variant_FLAGS})
  foreach(symbol IN LISTS variant_SHARES)
    target_compile_definitions(kernels_${isa} PRIVATE qn_${isa}_${symbol}=qn_${variant_BASE}_${symbol})
  endforeach()
endfunction()

function(quern_compile_kernels target isa lanes sources)
  add_library(kernels_${isa} OBJECT ${sources})
  target_include_directories(kernels_${isa} PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(kernels_${isa} PRIVATE QN_ISA=${isa} QN_LANES=${lanes})
  target_compile_options(kernels_${isa} PRIVATE ${ARGN})
  if(QUERN_SANITIZE OR CMAKE_BUILD_TYPE STREQUAL Debug)
    target_compile_definitions(kernels_${isa} PRIVATE QN_COMPACT_KERNELS)
    target_compile_options(kernels_${isa} PRIVATE -O1)
  endif()
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:kernels_${isa}>)
endfunction()
