# Times grf and Matching on the 401(k) data. Arguments: the CSV file and the number of threads.
arguments <- commandArgs(trailingOnly = TRUE)
people <- read.csv(arguments[1])
threads <- as.integer(arguments[2])
x <- as.matrix(people[c("age", "db", "educ", "fsize", "hown", "inc", "male", "marr", "pira", "twoearn")])
y <- people$net_tfa
d <- people$p401
invisible(lapply(c("grf", "Matching"), loadNamespace))

set.seed(1)
fold <- sample(rep_len(1:5, length(y)))
cross_fit <- function(target, usable) {
  predictions <- numeric(length(target))
  for (k in 1:5) {
    rows <- usable & fold != k
    forest <- grf::regression_forest(
      x[rows, ], target[rows],
      num.trees = 500, num.threads = threads, compute.oob.predictions = FALSE
    )
    predictions[fold == k] <- predict(forest, x[fold == k, ], num.threads = threads)$predictions
  }
  predictions
}
forests <- system.time({
  e <- cross_fit(d, TRUE)
  m1 <- cross_fit(y, d == 1)
  m0 <- cross_fit(y, d == 0)
})
estimate <- mean(m1 - m0 + d * (y - m1) / e - (1 - d) * (y - m0) / (1 - e))

matching <- system.time(
  matched <- Matching::Match(y, d, x, Z = x, estimand = "ATE", BiasAdjust = TRUE, Weight = 1)
)
cat(jsonlite::toJSON(list(
  forests = forests[["elapsed"]], forests_estimate = estimate,
  matching = matching[["elapsed"]], matching_estimate = matched$est[1]
), auto_unbox = TRUE), "\n")
