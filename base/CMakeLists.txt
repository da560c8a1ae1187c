keel_library(keel_base ${CMAKE_CURRENT_SOURCE_DIR} fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
