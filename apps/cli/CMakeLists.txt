# The `quern` program. Only the sources in diagnostics/ can include the library's own headers.

pkg_check_modules(CLI_DEPENDENCIES REQUIRED IMPORTED_TARGET libedit json-c>=0.14 libutf8proc)

file(GLOB diagnostic_sources CONFIGURE_DEPENDS diagnostics/*.c)
add_library(cli_diagnostics OBJECT ${diagnostic_sources})
target_include_directories(cli_diagnostics PRIVATE .)
target_link_libraries(cli_diagnostics PRIVATE quern_internals quern_hub quern_json PkgConfig::CLI_DEPENDENCIES)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(quern ${sources} $<TARGET_OBJECTS:cli_diagnostics>)
set_target_properties(quern PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(quern PRIVATE quern_audio quern_common quern_hub quern_json quern_server quern_worker libquern
                                    PkgConfig::CLI_DEPENDENCIES Threads::Threads m)

install(TARGETS quern)

# The program prints its man page and its completions, so a cross build has none.
function(quern_install_page file folder name)
  add_custom_command(OUTPUT ${file} COMMAND quern help ${ARGN} > ${file} DEPENDS quern VERBATIM)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${file} DESTINATION ${folder} RENAME ${name})
endfunction()

if(NOT CMAKE_CROSSCOMPILING AND NOT QUERN_SANITIZE)
  quern_install_page(quern.1 ${CMAKE_INSTALL_MANDIR}/man1 quern.1 --man)
  quern_install_page(quern.bash ${CMAKE_INSTALL_DATADIR}/bash-completion/completions quern --completion bash)
  quern_install_page(quern.zsh ${CMAKE_INSTALL_DATADIR}/zsh/site-functions _quern --completion zsh)
  add_custom_target(quern_pages ALL DEPENDS quern.1 quern.bash quern.zsh)
endif()
