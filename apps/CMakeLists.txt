# The program, and the libraries that only it uses.

add_subdirectory(common)
add_subdirectory(json)
add_subdirectory(audio)
add_subdirectory(hub)
add_subdirectory(server)
add_subdirectory(worker)
add_subdirectory(cli)
