# A project that knows only the installed Quern. EXAMPLE is a C program.
cmake_minimum_required(VERSION 3.21)
project(consumer C CXX)

find_package(quern 0.1 REQUIRED COMPONENTS static)

foreach(library quern static)
  add_executable(c_${library} ${EXAMPLE})
  target_link_libraries(c_${library} PRIVATE quern::${library})
  add_executable(cxx_${library} answer.cpp)
  target_link_libraries(cxx_${library} PRIVATE quern::${library})
endforeach()
