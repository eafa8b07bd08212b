# The libraries that are installed, and the files by which pkg-config and CMake find them. The target libquern, with all
# of its symbols, is only for the program and the tests.

include(CMakePackageConfigHelpers)

# The library as one object, in which all but quern_* is local. So a program that links with the static library can have
# a qn_alloc of its own. Apple's linker makes hidden symbols local by itself.
set(object ${PROJECT_BINARY_DIR}/lib/quern.o)
set(archive $<TARGET_FILE:libquern>)
if(APPLE)
  set(steps COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -Wl,-force_load,${archive} -o ${object})
else()
  set(steps COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -Wl,--whole-archive ${archive} -Wl,--no-whole-archive -o ${object}
            COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=quern_* ${object})
endif()
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_custom_command(OUTPUT ${object} ${steps} DEPENDS libquern VERBATIM)
add_custom_target(quern_object DEPENDS ${object}) # or make would run the steps for both libraries at once

add_library(quern_shared SHARED ${object})
add_library(quern_static STATIC ${object})
foreach(library quern_shared quern_static)
  add_dependencies(${library} quern_object)
  target_include_directories(${library} INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME quern LINKER_LANGUAGE C
                                              ARCHIVE_OUTPUT_DIRECTORY lib LIBRARY_OUTPUT_DIRECTORY lib)
endforeach()

# The soname changes only if a program that was built with an older quern.h would stop working.
set_target_properties(quern_shared PROPERTIES EXPORT_NAME quern VERSION ${PROJECT_VERSION} SOVERSION 0)
target_link_libraries(quern_shared PRIVATE PkgConfig::LIBRARY_DEPENDENCIES Threads::Threads m ${CMAKE_DL_LIBS})

set_target_properties(quern_static PROPERTIES EXPORT_NAME static)
target_link_libraries(quern_static INTERFACE $<INSTALL_INTERFACE:PkgConfig::QUERN_DEPENDENCIES> Threads::Threads m
                      ${CMAKE_DL_LIBS})

install(FILES include/quern.h TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/quern)
foreach(library quern_shared quern_static)
  install(TARGETS ${library} EXPORT ${library})
  install(EXPORT ${library} NAMESPACE quern:: DESTINATION ${package})
endforeach()

get_target_property(dependencies libquern DEPENDENCIES)
list(JOIN dependencies " " dependencies)
configure_file(cmake/quern-config.cmake.in lib/quern-config.cmake @ONLY)
write_basic_package_version_file(lib/quern-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/lib/quern-config.cmake ${PROJECT_BINARY_DIR}/lib/quern-config-version.cmake
        DESTINATION ${package})

file(RELATIVE_PATH include_from_library ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN LIBRARY_DEPENDENCIES_STATIC_LIBRARIES " -l" dependency_names)
foreach(name quern quern-static)
  configure_file(cmake/${name}.pc.in lib/${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/lib/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()
