# Arguments: a CSV with gaps. Prints its numeric columns, filled in, one after another.
suppressMessages(library(missForest))
set.seed(1)
table <- read.csv(commandArgs(TRUE)[1], stringsAsFactors = TRUE)
filled <- suppressWarnings(missForest(table)$ximp)
cat("RESULT", unlist(filled[sapply(table, is.numeric)]))
