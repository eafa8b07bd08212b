# The program's entry points as a worker and as a rank, and the module that links with MPI.

set(modules ${CMAKE_INSTALL_LIBDIR}/quern)
file(RELATIVE_PATH modules_from_program ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/quern)

add_library(quern_worker STATIC program.c ranks.c worker.c)
target_compile_definitions(quern_worker PRIVATE QUERN_MODULES_FROM_PROGRAM="${modules_from_program}")
target_include_directories(quern_worker INTERFACE ..)
target_link_libraries(quern_worker PRIVATE quern_internals ${CMAKE_DL_LIBS})

if(QUERN_MPI AND NOT CMAKE_CROSSCOMPILING)
  pkg_check_modules(OPEN_MPI IMPORTED_TARGET ompi-c)
endif()
if(QUERN_MPI AND TARGET PkgConfig::OPEN_MPI)
  add_library(quern_mpi MODULE mpi_module.c)
  set_target_properties(quern_mpi PROPERTIES PREFIX "" OUTPUT_NAME quern-mpi SUFFIX .so
                                             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} INSTALL_RPATH_USE_LINK_PATH ON)
  target_include_directories(quern_mpi PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(quern_mpi PRIVATE PkgConfig::OPEN_MPI)
  add_dependencies(quern_worker quern_mpi)
  install(TARGETS quern_mpi LIBRARY DESTINATION ${modules})
endif()
