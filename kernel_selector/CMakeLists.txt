keel_library(keel_selector ${CMAKE_CURRENT_SOURCE_DIR} keel_base)

set(template_dir ${PROJECT_SOURCE_DIR}/kernels_cl)
set(embed_script ${PROJECT_SOURCE_DIR}/cmake/embed_templates.cmake)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/embedded_templates.cpp)
file(GLOB_RECURSE templates CONFIGURE_DEPENDS ${template_dir}/*.cl)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DSOURCE_DIR=${template_dir} -DOUTPUT=${embedded} -P ${embed_script}
  DEPENDS ${templates} ${embed_script}
  COMMENT "Embedding the OpenCL templates"
  VERBATIM)
target_sources(keel_selector PRIVATE ${embedded})
