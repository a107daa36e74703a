# Times did, with analytic errors. Arguments: a CSV file, the controls, the covariates.
arguments <- commandArgs(trailingOnly = TRUE)
table <- as.data.frame(data.table::fread(arguments[1]))
table$start <- as.numeric(table$start)
control <- c(not_yet = "notyettreated", never = "nevertreated")[[arguments[2]]]
invisible(loadNamespace("did"))

run <- function() {
  cells <- did::att_gt(
    "y", "year", "id", "start", reformulate(c("1", arguments[-(1:2)])), table,
    control_group = control, bstrap = FALSE, cband = FALSE
  )
  did::aggte(cells, "dynamic", bstrap = FALSE, cband = FALSE)
  did::aggte(cells, "simple", bstrap = FALSE, cband = FALSE)$overall.att
}
seconds <- c(system.time(estimate <- run())[["elapsed"]], system.time(run())[["elapsed"]])
cat(jsonlite::toJSON(list(
  seconds = min(seconds), estimate = estimate, version = format(packageVersion("did"))
), auto_unbox = TRUE, digits = NA), "\n")
