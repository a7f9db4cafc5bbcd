# Rscript tests/smooths/mgcv.R > tests/smooths/mgcv.json
suppressMessages({library(mgcv); library(jsonlite)})
set.seed(4)
n <- 240
d <- data.frame(x = round(runif(n), 3), z = round(rgamma(n, 3), 2), u = round(rnorm(n), 2), w = sample(3, n, TRUE),
                g = factor(sample(c("a", "b"), n, TRUE)), h = factor(sample(letters[1:10], n, TRUE)))
eta <- sin(2 * pi * d$x) + 0.7 * log(d$z) - 0.6 + 0.4 * d$u * (d$z - 3)^2 / 5 + rnorm(10, 0, 0.4)[d$h]
d$y <- round(eta + rnorm(n, 0, 0.5), 3)
d$yes <- rbinom(n, 1, plogis(2 * eta))
d$count <- rnbinom(n, 4, mu = 2 * exp(pmin(eta, 3)))
d$size <- round(exp(eta) * rgamma(n, 4, 4), 3) + 0.001
d$cost <- round(rTweedie(exp(pmin(eta, 3)), 1.5, 1), 3)
d$share <- round(rbeta(n, 9 * plogis(eta), 9 * plogis(-eta)) * 0.98 + 0.01, 3)
d$rank <- findInterval(2 * eta + rlogis(n), c(-1, 0.5, 2)) + 1
new <- data.frame(x = c(-0.3, 0.2, 0.55, 1.4), z = c(1, 14, 3, 0), u = c(0, 0.1, -1, 2), w = 1, g = c("a", "b"), h = "c")

case <- function(ours, options, theirs, family, weights = rep(1, n), knots = NULL) {
  environment(theirs) <- environment()
  fit <- gam(theirs, family, d, weights, method = "REML", knots = knots,
             control = list(epsilon = 1e-10, newton = list(conv.tol = 1e-9)))
  tests <- summary(fit)$s.table
  tests <- tests[rownames(tests) != "s(h)", , drop = FALSE]
  at <- predict(fit, new, se.fit = TRUE)
  rows <- predict(fit, new, type = "lpmatrix")
  list(formula = ours, options = options, edf = I(tests[, 1]), test_df = I(tests[, 2]), p_value = I(tests[, 4]),
       link = I(at$fit), se = I(at$se.fit), dispersion = fit$sig2, total = sum(fit$edf),
       corrected = sum(fit$edf2), robust = I(sqrt(rowSums(rows %*% vcov(fit, sandwich = TRUE) * rows))),
       setting = if (is.null(fit$family$getTheta)) NA else fit$family$getTheta(TRUE)[1])
}
cases <- list(
  gaussian = case("y ~ s(x) + s(z, k=6) + s(u)", list(weights = "w"),
                  y ~ s(x, bs = "cr") + s(z, bs = "cr", k = 6) + s(u, bs = "cr"), gaussian(), d$w),
  by_factor = case("yes ~ g + s(x, by=g, k=6)", list(family = "binomial"),
                   yes ~ g + s(x, by = g, k = 6, bs = "cr"), binomial()),
  by_number = case("yes ~ s(x) + s(z, by=u, k=5)", list(link = "probit"),
                   yes ~ s(x, bs = "cr") + s(z, by = u, k = 5, bs = "cr"), binomial("probit")),
  cyclic = case("count ~ s(x, period=1) + offset(log(w))", list(family = "poisson"),
                count ~ s(x, bs = "cc") + offset(log(w)), poisson(), knots = list(x = c(0, 1))),
  tensor = case("size ~ te(x, z)", list(family = "gamma", link = "log"), size ~ te(x, z), Gamma("log")),
  quasi = case("count ~ s(x) + s(z)", list(family = "quasipoisson"),
               count ~ s(x, bs = "cr") + s(z, bs = "cr"), quasipoisson()),
  theta = case("count ~ s(x)", list(family = "negative_binomial"), count ~ s(x, bs = "cr"), nb()),
  power = case("cost ~ s(x)", list(family = "tweedie", power = "estimate"), cost ~ s(x, bs = "cr"), tw()),
  beta = case("share ~ s(x)", list(family = "beta"), share ~ s(x, bs = "cr"), betar()),
  ordinal = case("rank ~ s(x)", list(family = "ordinal"), rank ~ s(x, bs = "cr"), ocat(R = 4)),
  groups = case("y ~ s(x) + (1 | h)", list(family = "gaussian"), y ~ s(x, bs = "cr") + s(h, bs = "re"), gaussian()),
  grouped_counts = case("count ~ s(x) + (1 | h)", list(family = "poisson"),
                        count ~ s(x, bs = "cr") + s(h, bs = "re"), poisson())
)
cat(toJSON(list(data = d, new = new, cases = cases), dataframe = "columns", auto_unbox = TRUE, digits = I(9)), "\n")
