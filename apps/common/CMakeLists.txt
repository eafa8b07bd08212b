# What all parts of the program share. It needs only the C library, so every build has it.

add_library(quern_common STATIC common.c)
target_include_directories(quern_common PUBLIC .. ${PROJECT_SOURCE_DIR}/include)
