inferry_library(inferry_cpu DIRS . PUBLIC inferry_graph inferry_parallel PRIVATE inferry_reference)
