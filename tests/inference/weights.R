# Writes weights.csv and weights.json beside this file: Rscript tests/inference/weights.R
suppressMessages({library(survey); library(sandwich); library(clubSandwich); library(jsonlite)})
setwd(dirname(sub("--file=", "", grep("--file=", commandArgs(), value = TRUE))))
set.seed(13)
sizes <- c(230, 3, 1, 12, 20, 8, 31, 15, 9, 25, 6, 18, 11, 14)  # the first is past the dense route of CR2
n <- sum(sizes); site <- rep(seq_along(sizes), sizes)
d <- data.frame(
  site = site, stratum = c("n", "s", "w")[site %% 3 + 1], unit = site %/% 3,  # a unit's label recurs in each stratum
  x = round(rnorm(n) + rnorm(14)[site], 2), z = round(runif(n), 2), g = sample(c("a", "b", "c"), n, TRUE),
  w = round(runif(n, 20, 300), 1)
)
eta <- with(d, 0.4 * x + 0.5 * (g == "b") + rnorm(14, sd = 0.4)[site])
d$y <- round(eta + rnorm(n), 2); d$event <- rbinom(n, 1, plogis(eta)); d$count <- rpois(n, exp(eta))
d$z[site == 4 | seq_len(n) %% 29 == 0] <- NA
d$part <- d$w * (site != 6 & d$x > -1)
d <- d[sample(n), ]
write.csv(d, "weights.csv", row.names = FALSE, quote = FALSE)
tight <- glm.control(1e-14, 200)

surveyed <- function(formula, family, weights, cluster = NULL, strata = NULL) {
  named <- function(name) if (!is.null(name)) reformulate(name)
  design <- svydesign(reformulate(c(cluster, "1")[1]), strata = named(strata), weights = named(weights), data = d, nest = TRUE)
  fit <- suppressWarnings(svyglm(as.formula(formula), design, family = sub("^(bin|poi)", "quasi\\1", family), control = tight))
  table <- suppressWarnings(coef(summary(fit)))
  list(
    formula = formula, options = c(list(family = family, survey_weights = weights), cluster = cluster, survey_strata = strata),
    coef = unname(coef(fit)), se = unname(table[, 2]), p_value = unname(table[, 4]), df_resid = fit$df.residual,
    deviance = deviance(fit), p_of_g = drop(regTermTest(fit, ~g)$p)
  )
}

reduced <- function(formula, family, weights = NULL) {
  d$given <- if (is.null(weights)) 1 else d[[weights]]
  fit <- if (family == "gaussian") lm(as.formula(formula), d, weights = given) else glm(as.formula(formula), family, d, weights = given, control = tight)
  V <- vcovCR(fit, cluster = d$site, type = "CR2"); table <- coef_test(fit, V)
  joint <- Wald_test(fit, constrain_zero(c("gb", "gc")), V, test = "HTZ")
  contrast <- Wald_test(fit, constrain_equal(c("gb", "gc")), V, test = "HTZ")
  list(
    formula = formula, options = c(list(family = family, cluster = "site", cov = "CR2"), weights = weights),
    se = table$SE[1:4], df = table$df[1:4], p_value = table$p_Satt[1:4],
    joint = c(joint$Fstat, joint$p_val, joint$df_denom), contrast = contrast$p_val
  )
}

logistic <- glm(event ~ x + g, binomial, d, control = tight)
clustered <- sqrt(diag(vcovCL(logistic, ~site)))
write_json(list(
  survey = list(
    surveyed("y ~ x + g", "gaussian", "w"),
    surveyed("y ~ x + z + g", "gaussian", "w", strata = "stratum"),
    surveyed("event ~ x + z + g", "binomial", "w", "unit", "stratum"),
    surveyed("count ~ x + g", "poisson", "part", "site"),
    surveyed("count ~ z + g", "poisson", "part", "unit", "stratum"),
    surveyed("event ~ z + g", "binomial", "part", strata = "stratum")
  ),
  reduced = list(
    reduced("y ~ x + g", "gaussian"), reduced("y ~ x + g", "gaussian", "w"),
    reduced("event ~ x + g", "binomial"), reduced("count ~ x + g", "poisson", "w"),
    reduced("y ~ x + g + factor(site)", "gaussian"), reduced("y ~ x + g + factor(site)", "gaussian", "w"),
    reduced("count ~ x + g + I(site == 1) + I(site == 7)", "poisson")
  ),
  clustered = list(p_value = unname(2 * pt(-abs(coef(logistic) / clustered), 13)), lower = unname(coef(logistic) - qt(0.975, 13) * clustered)),
  fractional = unname(sqrt(diag(vcovHC(glm(event ~ x + g, quasibinomial, d, weights = w / mean(w), control = tight), "HC0"))))
), "weights.json", digits = 12, auto_unbox = TRUE)
