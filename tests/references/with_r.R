# Estimates and standard errors from DRDID, Matching, grf and sandwich. The argument is the table's CSV file.
people <- read.csv(commandArgs(trailingOnly = TRUE)[1])
x <- as.matrix(people[c("x1", "x2", "x3")])
set.seed(1)
figures <- sapply(c("DRDID", "Matching", "grf", "sandwich"), function(p) format(packageVersion(p)), simplify = FALSE)

for (name in c("drdid_panel", "reg_did_panel", "std_ipw_did_panel", "ipw_did_panel")) {
  fit <- getExportedValue("DRDID", name)(people$y, people$before, people$d, cbind(1, x))
  figures[[name]] <- c(fit$ATT, fit$se)
}

for (estimand in c("ATE", "ATT")) {
  for (neighbours in c(1, 3)) {
    fit <- Matching::Match(
      people$y, people$d, x, Z = x, estimand = estimand, M = neighbours,
      BiasAdjust = TRUE, Var.calc = neighbours, Weight = 1
    )
    figures[[paste("match", tolower(estimand), neighbours)]] <- c(fit$est, fit$se)
  }
}

forest <- grf::causal_forest(x, people$y, people$d, num.trees = 4000, seed = 1)
for (target in c("all", "treated", "overlap")) {
  figures[[paste("forest", target)]] <- unname(grf::average_treatment_effect(forest, target))
}
figures[["forest projection"]] <- unname(grf::best_linear_projection(forest, x)[, 1:2])
figures[["forest effects"]] <- round(predict(forest)$predictions[1:100], 4)
for (target in c("AUTOC", "QINI")) {
  ranked <- grf::rank_average_treatment_effect.fit(people$y, people$x2, target, R = 5000)
  figures[[tolower(target)]] <- unname(c(ranked$estimate, ranked$std.err))
}

people$village <- floor(sqrt(people$id) / 3)
people$arm <- as.numeric(people$village %% 3 == 0)
fit <- lm(y ~ arm, people)
variance <- sandwich::vcovCL(fit, cluster = people$village, type = "HC2", cadjust = TRUE)
figures[["cr2"]] <- c(coef(fit)[[2]], sqrt(variance[2, 2]))
cat(jsonlite::toJSON(figures, auto_unbox = TRUE, digits = NA), "\n")
