# Writes sample.csv, a simulated table, and answers.json, R's fits of it. Run from this folder: Rscript answers.R
# Needs MASS, brglm2, statmod, nnet and jsonlite.
set.seed(20)
n <- 160
d <- data.frame(x = round(runif(n, 0, 2), 3), z = round(rnorm(n), 3), g = sample(c("a", "b", "c"), n, TRUE),
                w = sample(0:4, n, TRUE, c(1, 5, 5, 3, 2)), t = round(runif(n, 0.5, 3), 2), trials = sample(3:20, n, TRUE))
eta <- 0.3 * d$x + 0.1 * d$z + 0.2 * (d$g == "b")
d$real <- round(3 + 2 * eta + rnorm(n, sd = 0.4), 3)
d$binary <- rbinom(n, 1, 0.22 * exp(eta))
d$hits <- rbinom(n, d$trials, 0.25 * exp(eta))
d$count <- rpois(n, 3 * d$t * exp(eta))
d$spread <- rnbinom(n, mu = 3 * d$t * exp(eta), size = 2)
d$cost <- round(rgamma(n, 6, 3 / exp(eta)), 3)
d$claims <- round(d$cost * rpois(n, 1), 3)
d$kind <- c("p", "q", "r")[1 + rbinom(n, 2, plogis(2 * eta - 1))]
d$flagged <- as.integer(d$g == "c" | d$binary == 1)
d$z[c(7, 40)] <- NA
write.csv(d, "sample.csv", row.names = FALSE, quote = FALSE)

cases <- list()
record <- function(formula, options, fit, likelihood = TRUE) {
  s <- suppressWarnings(summary(fit))
  table <- s$coefficients
  figures <- list(coef = unname(table[, 1]), se = unname(table[, 2]), p_value = unname(table[, 4]),
                  deviance = deviance(fit), df_resid = df.residual(fit))
  if (inherits(fit, "glm") && !inherits(fit, "brglmFit")) figures <- c(figures, null_deviance = fit$null.deviance, dispersion = s$dispersion)
  if (!inherits(fit, "glm")) figures <- c(figures, r_squared = s$r.squared, residual_sd = s$sigma)
  if (likelihood) figures <- c(figures, loglik = as.numeric(logLik(fit)), aic = AIC(fit))
  if (!is.null(fit$theta)) figures$theta <- fit$theta
  cases[[length(cases) + 1]] <<- list(formula = formula, options = options, expect = figures)
}
exact <- function(formula, family, ...) {
  control <- glm.control(epsilon = 1e-15, maxit = 500)
  y <- model.response(model.frame(as.formula(formula), d))
  typical <- if (is.matrix(y)) sum(y[, 1]) / sum(y) else mean(y)
  width <- ncol(model.matrix(as.formula(formula), d))
  start <- c(family$linkfun(typical), rep(0, width - 1))
  for (again in 1:12) {
    fit <- suppressWarnings(do.call(glm, list(as.formula(formula), family, d, start = start, control = control, ...)))
    start <- coef(fit)
  }
  fit
}
grid <- list(
  list("real", "gaussian", gaussian, c("log", "inverse", "sqrt")),
  list("binary", "binomial", binomial, c("logit", "probit", "cloglog", "cauchit", "log")),
  list("cbind(hits, trials - hits)", "binomial", binomial, c("logit", "probit", "identity")),
  list("cbind(hits, trials - hits)", "quasibinomial", quasibinomial, "logit"),
  list("count", "poisson", poisson, c("log", "identity", "sqrt")),
  list("count", "quasipoisson", quasipoisson, "log"),
  list("cost", "gamma", Gamma, c("inverse", "log", "identity")),
  list("cost", "inverse_gaussian", inverse.gaussian, c("inverse_squared", "log", "inverse")))
for (row in grid) for (link in row[[4]]) {
  formula <- paste(row[[1]], "~ x + z + g")
  family <- row[[3]](link = make.link(if (link == "inverse_squared") "1/mu^2" else link))
  quasi <- startsWith(row[[2]], "quasi")
  record(formula, list(family = row[[2]], link = link), exact(formula, family), !quasi)
  if (link == row[[4]][1]) record(formula, list(family = row[[2]], link = link, weights = "w"),
                                  exact(formula, family, weights = d$w), row[[2]] %in% c("binomial", "poisson"))
}
for (formula in c("real ~ x * g + z", "real ~ 0 + g + x:g", "log(cost) ~ x + I(x^2) + g")) record(formula, setNames(list(), character()), lm(as.formula(formula), d))
record("real ~ x + g", list(weights = "t"), lm(real ~ x + g, d, weights = t))
record("count ~ x + g + offset(log(t))", list(family = "poisson"), exact("count ~ x + g + offset(log(t))", poisson()))
record("binary ~ x + offset(t / 4)", list(family = "binomial"), exact("binary ~ x + offset(t / 4)", binomial()))
record("cost ~ x + offset(log(t))", list(family = "gamma", link = "log"), exact("cost ~ x + offset(log(t))", Gamma("log")))
record("count ~ 0 + x + t", list(family = "poisson", link = "identity"), exact("count ~ 0 + x + t", poisson("identity")))
for (power in c(1, 1.2, 1.5, 1.8)) record("claims ~ x + g", list(family = "tweedie", power = power), exact("claims ~ x + g", statmod::tweedie(power, 0)), FALSE)
record("cost ~ x + g", list(family = "tweedie", power = 2.5), exact("cost ~ x + g", statmod::tweedie(2.5, 0)), FALSE)
for (formula in c("spread ~ x + g", "spread ~ x + offset(log(t))"))
  record(formula, list(family = "negative_binomial"), MASS::glm.nb(as.formula(formula), d, control = glm.control(1e-13, 200)))
firth <- function(formula, family) glm(as.formula(formula), family, d, method = brglm2::brglmFit, type = "AS_mean", epsilon = 1e-12, maxit = 2000)
for (link in c("logit", "probit", "cloglog"))
  record("flagged ~ x + g", list(family = "binomial", link = link, firth = TRUE), firth("flagged ~ x + g", binomial(link)), FALSE)
record("I(count * (1 - flagged)) ~ x + g", list(family = "poisson", firth = TRUE), firth("I(count * (1 - flagged)) ~ x + g", poisson()), FALSE)
m <- nnet::multinom(kind ~ x + g, d, trace = FALSE, reltol = 1e-16, maxit = 5000, Hess = TRUE)
cases[[length(cases) + 1]] <- list(formula = "kind ~ x + g", options = list(family = "multinomial"), rtol = 1e-5,
  expect = list(coef = as.vector(t(coef(m))), se = unname(sqrt(diag(vcov(m)))), deviance = deviance(m), aic = AIC(m)))
writeLines(c("[", paste0(sapply(cases, jsonlite::toJSON, auto_unbox = TRUE, digits = 13), c(rep(",", length(cases) - 1), "")), "]"), "answers.json")
