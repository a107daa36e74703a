# Seconds that dbarts takes, at its defaults, to fit a table and predict its treated units untreated.
arguments <- commandArgs(trailingOnly = TRUE)
table <- read.csv(arguments[1], stringsAsFactors = TRUE)
features <- table[names(table) != "y"]
untreated <- transform(features[features$z == 1, ], z = 0L)
took <- system.time(dbarts::bart(features, table$y, untreated, verbose = FALSE))
cat(jsonlite::toJSON(list(seconds = took[["elapsed"]]), auto_unbox = TRUE), "\n")
