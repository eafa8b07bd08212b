# Models by name. Without QUERN_HUB it finds paths and cached models, and needs neither libcurl nor OpenSSL.

pkg_check_modules(HUB_TEXT REQUIRED IMPORTED_TARGET libutf8proc)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(quern_hub STATIC ${sources})
target_include_directories(quern_hub PUBLIC ..)
target_link_libraries(quern_hub PUBLIC libquern quern_common PRIVATE quern_json PkgConfig::HUB_TEXT)

if(QUERN_HUB)
  pkg_check_modules(HUB_NETWORK REQUIRED IMPORTED_TARGET libcurl>=7.62 libcrypto)
  file(GLOB network_sources CONFIGURE_DEPENDS network/*.c)
  target_sources(quern_hub PRIVATE ${network_sources})
  target_compile_definitions(quern_hub PRIVATE QN_HUB_NETWORK)
  target_link_libraries(quern_hub PRIVATE PkgConfig::HUB_NETWORK)
endif()
