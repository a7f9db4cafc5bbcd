# Writes panel.csv and answers.json, with fixest 0.14. Run it from this folder.
library(fixest)
set.seed(1)
d <- data.frame(worker = sample(60, 260, TRUE), year = sample(5, 260, TRUE))
d$firm <- ifelse(runif(260) < 0.5, d$worker %% 12, sample(0:11, 260, TRUE))
d$x <- round(rnorm(260) + d$firm / 6, 3)
d$z <- round(rnorm(260), 3)
d$w <- round(runif(260, 0.5, 2), 2)
eta <- 0.5 * d$x - 0.3 * d$z + sin(d$worker) - d$firm / 8
d$y <- round(eta + rnorm(260), 3)
d$count <- rpois(260, exp(eta))
write.csv(d, "panel.csv", row.names = FALSE)

case <- function(response, family, options, ...) {
  formula <- paste(response, "~ x + z | worker + firm + year")
  fit <- if (family == "gaussian") feols(as.formula(formula), d, fixef.tol = 1e-11, ...) else
    fepois(as.formula(formula), d, fixef.tol = 1e-11, glm.tol = 1e-12, ssc = ssc(K.adj = FALSE), ...)
  numbers <- function(x) paste0("[", toString(sprintf("%.12g", x)), "]")
  sprintf('{"formula": "%s", "options": {"family": "%s"%s}, "n_obs": %d, "coef": %s, "se": %s, "within": %s}',
          formula, family, options, nobs(fit), numbers(coef(fit)), numbers(se(fit)),
          numbers(if (family == "gaussian") r2(fit, "wr2")))
}
cases <- c(
  case("y", "gaussian", "", vcov = "iid"),
  case("y", "gaussian", ', "cov": "HC1"', vcov = "hetero"),
  case("y", "gaussian", ', "cluster": "worker"', cluster = ~worker),
  case("y", "gaussian", ', "cluster": "firm", "weights": "w"', cluster = ~firm, weights = ~w),
  case("y", "gaussian", ', "cluster": ["worker", "firm"]', cluster = ~worker + firm),
  case("count", "poisson", "", vcov = "iid"),
  case("count", "poisson", ', "cluster": "worker"', cluster = ~worker),
  case("count", "poisson", ', "cluster": ["worker", "firm"]', cluster = ~worker + firm)
)
writeLines(c("[", paste(cases, collapse = ",\n"), "]"), "answers.json")
