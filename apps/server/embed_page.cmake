# A script that writes OUTPUT: a C file with the table of routes/page.h, for the files in FOLDER.

set(type.html "text/html; charset=utf-8")
set(type.css "text/css; charset=utf-8")
set(type.js "text/javascript; charset=utf-8")
set(type.svg "image/svg+xml")

file(GLOB names RELATIVE ${FOLDER} ${FOLDER}/*.html ${FOLDER}/*.css ${FOLDER}/*.js ${FOLDER}/*.svg)
foreach(name IN LISTS names)
  get_filename_component(extension ${name} LAST_EXT)
  string(MAKE_C_IDENTIFIER ${name} array)

  # As numbers, since C promises only short string literals.
  file(READ ${FOLDER}/${name} digits HEX)
  string(REGEX REPLACE "(..)" "0x\\1," numbers "${digits}")
  string(APPEND arrays "static const unsigned char ${array}[] = {${numbers}};\n")
  string(APPEND rows "{\"${name}\", \"${type${extension}}\", ${array}, sizeof ${array}},\n")
endforeach()

file(WRITE ${OUTPUT} "#include \"server/routes/page.h\"\n${arrays}const server_page_file server_page_files[] = {\n${rows}{0}};\n")
