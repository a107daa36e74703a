# Fit grf's causal forest to a file of doubles: the covariates, then treatment, then outcome.
# Arguments: the file, rows, trees, threads, and a file for the effects and their variances.
suppressMessages(library(grf))
given <- commandArgs(trailingOnly = TRUE)
sizes <- as.integer(given[2:4])

megabytes <- function(field) {
  line <- grep(field, readLines("/proc/self/status"), value = TRUE)
  as.numeric(gsub("[^0-9]", "", line)) / 1024
}

fit <- function(table, trees) {
  last <- ncol(table)
  forest <- causal_forest(table[, 1:(last - 2)], table[, last], table[, last - 1],
                          num.trees = trees, num.threads = sizes[3], seed = 1)
  predict(forest, estimate.variance = TRUE, num.threads = sizes[3])
}

invisible(fit(data.frame(matrix(runif(800), 200)), 8))
idle <- megabytes("VmRSS")
table <- data.frame(matrix(readBin(given[1], "double", file.size(given[1]) / 8), sizes[1]))
times <- system.time(effects <- fit(table, sizes[2]))
writeBin(c(effects$predictions, effects$variance.estimates), given[5])
cat(sprintf('{"seconds": %f, "cpu": %f, "idle": %f, "peak": %f, "version": "%s"}\n',
            times[3], times[1] + times[2], idle, megabytes("VmHWM"), packageVersion("grf")))
