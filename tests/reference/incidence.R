# Cumulative incidence by cmprsk::cuminc, of transplant and death in the pbc study, by oedema.
library(cmprsk)

pbc <- survival::pbc
times <- c(500, 1000, 2000, 3000, 4000)
case <- function(rows) {
  at <- timepoints(cuminc(pbc$time[rows], pbc$status[rows]), times)
  list(incidence = unname(at$est), se = unname(sqrt(at$var)))
}
answers <- list(
  times = times,
  everyone = case(TRUE),
  "no oedema" = case(pbc$edema == 0)
)
jsonlite::write_json(answers, "incidence.json", digits = NA)
