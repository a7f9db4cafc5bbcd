# Writes data.csv and answers.json beside this file: Rscript tests/inference/answers.R
suppressMessages({library(MASS); library(car); library(sandwich); library(nnet); library(splines); library(jsonlite)})
setwd(dirname(sub("--file=", "", grep("--file=", commandArgs(), value = TRUE))))
set.seed(6)
n <- 90
d <- data.frame(
  x = round(rnorm(n), 2), z = round(runif(n, 1, 5), 2), g = sample(c("a", "b", "c"), n, TRUE),
  h = sample(c("no", "yes"), n, TRUE), w = sample(1:4, n, TRUE), years = round(runif(n, 0.5, 2), 2),
  firm = sample(12, n, TRUE), period = sample(9, n, TRUE)
)
eta <- with(d, 0.5 * x + 0.3 * log(z) + 0.4 * (g == "b") - 0.3 * (h == "yes"))
d$y <- round(eta + rnorm(n) * (1 + abs(d$x) / 2), 2)
d$event <- rbinom(n, 1, plogis(eta))
d$wins <- rbinom(n, d$w + 2, plogis(eta))
d$count <- rnbinom(n, mu = 2 * d$years * exp(eta), size = 2)
d$cost <- round(rgamma(n, 4, 4 / exp(eta)), 3)
d$kind <- sapply(eta, function(e) sample(c("bus", "car", "walk"), 1, prob = exp(c(0, e, -e))))
d$twice <- 2 * d$x
d$z[c(3, 40)] <- NA
write.csv(d, "data.csv", row.names = FALSE, quote = FALSE)
d <- read.csv("data.csv", stringsAsFactors = TRUE)

tight <- glm.control(1e-14, 200)
settled <- function(x, y, ...) {  # glm.fit stops on the deviance, which leaves half the digits
  fit <- glm.fit(x, y, ..., control = tight)
  for (i in 1:8) fit <- glm.fit(x, y, ..., etastart = fit$linear.predictors, control = tight)
  fit
}
generalized <- function(formula, family, weighted = FALSE) {
  fit <- NULL
  for (i in 1:10) fit <- eval(bquote(glm(
    .(formula), .(family), d, weights = .(if (weighted) quote(w)), start = .(coef(fit)), control = tight
  )))
  fit
}

# confint() interpolates a profile, to about four digits. These are its roots.
profile_roots <- function(fit, dispersion) {
  x <- model.matrix(fit); offset <- if (is.null(fit$offset)) 0 else fit$offset
  t(sapply(seq_len(ncol(x)), function(j) sapply(c(-1, 1), function(side) {
    rise <- function(b) (suppressWarnings(settled(
      x[, -j, drop = FALSE], fit$y, weights = fit$prior.weights, offset = offset + b * x[, j], family = family(fit)
    ))$deviance - fit$deviance) / dispersion - qchisq(0.95, 1)
    uniroot(rise, sort(coef(fit)[j] + side * c(1, 3) * sqrt(vcov(fit)[j, j])), tol = 1e-11)$root
  })))
}

tests <- function(table) {
  table <- table[!rownames(table) %in% "Residuals", ]
  statistic <- intersect(c("LR Chisq", "Chisq", "F value", "F"), names(table))
  list(df = table$Df, statistic = table[[statistic]], p_value = table[[ncol(table)]])
}
padded <- function(values) unname(values[as.character(seq_len(n))])
errors <- function(covariance) unname(sqrt(diag(covariance)))

answers <- function(fit) {
  linear <- !inherits(fit, "glm")
  known <- !linear && (fit$family$family %in% c("binomial", "poisson") || inherits(fit, "negbin"))
  dispersion <- if (known) 1 else sum(residuals(fit, "pearson")^2) / fit$df.residual
  wald <- if (known) "Chisq" else "F"
  names <- names(coef(fit))
  joint <- linearHypothesis(fit, rbind((names == names[2]) * 2 - (names == names[3]), names == names[4]), c(1, 0), test = wald)
  robust <- vcovHC(fit, "HC3")
  list(
    residuals = c(sapply(c("response", "pearson", "deviance"), function(kind) padded(residuals(fit, kind)), simplify = FALSE),
      list(standardized = padded(if (linear) rstandard(fit) else rstandard(fit, type = "deviance")))),
    leverage = padded(hatvalues(fit)), cooks_distance = padded(cooks.distance(fit)),
    vif = unname(as.matrix(suppressMessages(vif(fit)))[, 1]),
    anova = tests(Anova(fit)), anova_f = if (!known && !linear) tests(Anova(fit, test.statistic = "F")),
    anova_hc3 = tests(suppressMessages(car:::Anova.default(fit, vcov. = robust, test.statistic = wald))),
    joint = list(statistic = joint[[wald]][2], p_value = joint[[ncol(joint)]][2]),
    se = c(sapply(paste0("HC", 0:3), function(kind) errors(vcovHC(fit, kind)), simplify = FALSE),
      list(firm = errors(vcovCL(fit, d$firm[!is.na(d$z)])), both = errors(vcovCL(fit, d[!is.na(d$z), c("firm", "period")])))),
    profile = if (linear) unname(confint(fit)) else profile_roots(fit, dispersion),
    confint = unname(suppressMessages(confint(fit)))
  )
}

negbin <- function(formula) eval(bquote(glm.nb(.(formula), d, control = glm.control(1e-12, 200))))
fits <- list(
  linear = lm(y ~ x * g + log(z) + h, d),
  weighted = lm(y ~ x + z + g * h, d, weights = w),
  logistic = generalized(event ~ x * h + ns(z, 2) + g, quote(binomial)),
  probit = generalized(cbind(wins, w + 2 - wins) ~ x + z + g, quote(binomial("probit"))),
  poisson = generalized(count ~ x + z + g * h + offset(log(years)), quote(poisson), TRUE),
  quasipoisson = generalized(count ~ x + z + g, quote(quasipoisson)),
  gamma = generalized(cost ~ x + z + g, quote(Gamma("log")), TRUE),
  negative_binomial = negbin(count ~ x + z + g + offset(log(years)))
)
out <- lapply(fits, answers)

d <- d[!is.na(d$z), ]
steps <- function(table, statistic) list(statistic = table[[statistic]][-1], p_value = table[[ncol(table)]][-1])
out$nested <- list(
  linear = steps(anova(lm(y ~ z, d), lm(y ~ z + g, d), lm(y ~ z + g * x, d)), "F"),
  logistic = steps(anova(glm(event ~ z, binomial, d), glm(event ~ ns(z, 3) + x, binomial, d), test = "LRT"), "Deviance"),
  gamma = steps(anova(generalized(cost ~ z, quote(Gamma("log"))), generalized(cost ~ z + g, quote(Gamma("log"))), test = "F"), "F"),
  negative_binomial = steps(anova(negbin(count ~ z), negbin(count ~ z + x + g)), "LR stat.")
)
out$aliased <- tests(suppressMessages(Anova(glm(count ~ x + twice + z + g, poisson, d))))
out$multinomial <- tests(Anova(multinom(kind ~ x * h + z, d, reltol = 1e-16, maxit = 1000, trace = FALSE)))
writeLines(toJSON(out, digits = I(11), na = "null", null = "null", auto_unbox = FALSE), "answers.json")
