# Seconds and the standard error of fixest's regression with Conley's variance, on a CSV file.
arguments <- commandArgs(trailingOnly = TRUE)
points <- read.csv(arguments[1])
fixest::setFixest_nthreads(parallel::detectCores())
variance <- fixest::vcov_conley(
  lat = "lat", lon = "lon", cutoff = as.numeric(arguments[2]), distance = "spherical",
  ssc = fixest::ssc(K.adj = FALSE), vcov_fix = FALSE
)
run <- function() fixest::se(fixest::feols(y ~ a + x, points, vcov = variance))[["a"]]
seconds <- min(replicate(2, system.time(run())[["elapsed"]]))
cat(jsonlite::toJSON(c(seconds, run()), digits = NA), "\n")
