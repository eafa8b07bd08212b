# Programs that use quern.h alone. With the tests, those for text run on a tiny model; tests/install runs all.

foreach(example generate stream transcribe)
  add_executable(example_${example} ${example}.c)
  target_link_libraries(example_${example} PRIVATE libquern)
endforeach()

if(QUERN_TESTS)
  enable_testing()
  set(model ${CMAKE_CURRENT_BINARY_DIR}/tiny.gguf)
  add_test(NAME example_model COMMAND write_tiny_model aligned ${model})
  set_tests_properties(example_model PROPERTIES FIXTURES_SETUP example_model)

  add_test(NAME example_generate COMMAND example_generate ${model} "Why is the sky blue?")
  add_test(NAME example_stream COMMAND example_stream ${model} "Why is the sky blue?")
  set_tests_properties(example_generate example_stream PROPERTIES FIXTURES_REQUIRED example_model)
endif()
