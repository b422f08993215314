# Arguments: a file of rows, the most clusters to try, and the true number of groups. Prints mclust's
# labels without and with that number.
suppressMessages(library(mclust))
set.seed(1)
given <- commandArgs(TRUE)
x <- as.matrix(read.table(given[1]))
cat("RESULT", Mclust(x, G = 1:as.integer(given[2]), verbose = FALSE)$classification, "")
cat(Mclust(x, G = as.integer(given[3]), verbose = FALSE)$classification)
