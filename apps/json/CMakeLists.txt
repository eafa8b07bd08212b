# JSON trees for all parts of the program. It sees the library's own headers, to share its parser.

pkg_check_modules(JSON_TREES REQUIRED IMPORTED_TARGET json-c>=0.15)

add_library(quern_json STATIC tree.c text.c)
target_include_directories(quern_json PUBLIC ..)
target_link_libraries(quern_json PUBLIC PkgConfig::JSON_TREES PRIVATE quern_internals)
