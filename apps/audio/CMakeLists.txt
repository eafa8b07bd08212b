# Audio files in, transcripts out. Without QUERN_AUDIO_FILES it needs none of libsndfile, libogg and libsoxr.

pkg_check_modules(AUDIO_TEXT REQUIRED IMPORTED_TARGET libutf8proc)

file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/no_decoding\\.c$")
add_library(quern_audio STATIC ${sources})
target_include_directories(quern_audio PUBLIC ..)
target_link_libraries(quern_audio PUBLIC libquern quern_common PRIVATE PkgConfig::AUDIO_TEXT m)

# Compiled in every build, so that it is checked in every build.
add_library(audio_no_decoding OBJECT no_decoding.c)
target_include_directories(audio_no_decoding PRIVATE .. ${PROJECT_SOURCE_DIR}/include)

if(QUERN_AUDIO_FILES)
  pkg_check_modules(AUDIO_DECODING REQUIRED IMPORTED_TARGET sndfile ogg soxr) # libsndfile brings libogg
  file(GLOB decoding_sources CONFIGURE_DEPENDS decoding/*.c)
  target_sources(quern_audio PRIVATE ${decoding_sources})
  target_link_libraries(quern_audio PRIVATE PkgConfig::AUDIO_DECODING Threads::Threads)
else()
  target_sources(quern_audio PRIVATE $<TARGET_OBJECTS:audio_no_decoding>)
endif()

if(QUERN_TESTS)
  foreach(name read_audio write_transcript)
    add_executable(${name} ${PROJECT_SOURCE_DIR}/tests/tools/${name}.c)
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    target_link_libraries(${name} PRIVATE quern_audio quern_json)
  endforeach()
endif()
