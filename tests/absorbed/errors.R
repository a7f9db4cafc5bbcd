# Writes errors.json from panel.csv, by fits with dummies. Run it from this folder.
suppressMessages({library(sandwich); library(survey)})
d <- read.csv("panel.csv")
d <- d[ave(d$y, d$worker, FUN = length) > 1, ]
d$half <- d$year %% 2
d[c("W", "F")] <- lapply(d[c("worker", "firm")], factor)
fit <- lm(y ~ x + z + W + F, d)
case <- function(options, v) {
  at <- model.matrix(fit)[1:3, ]
  numbers <- function(x) paste0("[", toString(sprintf("%.12g", x)), "]")
  sprintf('{"options": {%s}, "se": %s, "rows": %s}', options, numbers(sqrt(diag(v))[2:3]),
          numbers(sqrt(rowSums(at %*% v * at))))
}
sampled <- svyglm(y ~ x + z + W + F, svydesign(~1, strata = ~half, weights = ~w, data = d))
cases <- c(
  case("", vcov(fit)),
  case('"cov": "HC2"', vcovHC(fit, "HC2")),
  case('"cov": "HC3"', vcovHC(fit, "HC3")),
  case('"survey_weights": "w", "survey_strata": "half"', vcov(sampled))
)
writeLines(c("[", paste(cases, collapse = ",\n"), "]"), "errors.json")
