switchyard_library(layers USES framework)
