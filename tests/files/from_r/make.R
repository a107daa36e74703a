# Makes the files in this folder: Rscript make.R
library(haven)

plain <- data.frame(
  id = c(36061000001, 36061000002, 36061000003),
  town = c("Évora", NA, ""),
  born = as.Date(c("2024-01-02", NA, "1850-06-01")),
  seen = as.POSIXct(c("2024-01-02 10:00", NA, "2020-01-01 00:00"), tz = "Europe/Paris")
)
write_sas(plain, "survey.sas7bdat")

survey <- tibble::as_tibble(plain)
survey$phone <- bit64::as.integer64(c("1152921504606846977", NA, "3"))
survey$paid <- data.table::as.IDate(plain$born)
survey$tenure <- labelled(c(1, 2, 3), c(Own = 1, Other = 2, Other = 3))
survey$age <- labelled_spss(c(30, -99, 41), c(Refused = -99), na_values = -99)
saveRDS(survey, "survey.rds")

save(plain, survey, file = "two.rda")
saveRDS(matrix(c(0, 1, 1, 1, 0, 0, 1, 0, 0), 3, dimnames = rep(list(letters[1:3]), 2)), "ties.rds")
