# mclust with every default. Arguments: files of all rows, the seen and the unseen, and the true
# number of groups. Prints the held-out density, then the labels without and with that number.
suppressMessages(library(mclust))
set.seed(1)
given <- commandArgs(TRUE)
tables <- lapply(given[1:3], function(path) as.matrix(read.table(path)))
part <- Mclust(tables[[2]], verbose = FALSE)
density <- dens(tables[[3]], part$modelName, part$parameters, logarithm = TRUE)
cat("RESULT", mean(density), Mclust(tables[[1]], verbose = FALSE)$classification, "")
cat(Mclust(tables[[1]], G = as.integer(given[4]), verbose = FALSE)$classification)
