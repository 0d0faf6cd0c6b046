switchyard_library(layers framework)
