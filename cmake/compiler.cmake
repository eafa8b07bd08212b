# Compiler settings for every target.

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_XOPEN_SOURCE=700 _DEFAULT_SOURCE _DARWIN_C_SOURCE _FILE_OFFSET_BITS=64)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wformat=2
                    -Wno-format-nonliteral)

# Logits are the same bits in any batch only if the compiler never decides for itself where to fuse a multiply and add.
add_compile_options(-ffp-contract=off -fno-math-errno -fno-trapping-math)

if(QUERN_WERROR)
  add_compile_options(-Werror)
endif()

if(QUERN_SANITIZE)
  add_compile_options(-fsanitize=${QUERN_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${QUERN_SANITIZE})
  if(CMAKE_C_COMPILER_ID MATCHES Clang)
    # Unlike GCC's, its check also rejects NULL + 0: the end of an empty list, which C2y defines.
    add_compile_options(-fno-sanitize=pointer-overflow)
  endif()
endif()
