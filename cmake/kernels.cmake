# Compiles the CPU kernels for one ISA, with vectors of `lanes` floats and the remaining arguments as compiler flags,
# and adds them to `target`.
function(quern_add_kernels target isa lanes)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/device/cpu/kernels/*.c)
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
