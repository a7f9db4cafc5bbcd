# Writes answers.json: R's model matrices, predictions and intervals on a small generated table.
# Run from this folder: Rscript answers.R
library(splines)
set.seed(1)
n <- 24
train <- data.frame(
  x = round(rnorm(n, 5, 2), 2), z = round(runif(n, 1, 3), 2), year = sample(1990:2020, n),
  tied = sample(c(1, 2, 3, rep(4, 14), 5:11)), zeros = sample(c(rep(0, 9), 1:15)),
  a = rep(c("p", "q", "r"), 8), b = rep(c("u", "v"), each = 3, length.out = n), g = rep(c(4, 6, 8, 10), each = 6),
  y = round(rgamma(n, 8), 2), k = rpois(n, 4) + 1, m = rpois(n, 3) + 1
)
train$gappy <- replace(train$y, c(which.max(train$x), 5), NA)
new <- data.frame(
  x = c(-3, 4.1, 5.7, 14), z = c(1.2, 0.5, 2.5, 4), year = c(1980, 2000, 2011, 2030), tied = c(0, 4, 4.5, 13),
  zeros = c(-1, 0, 0.2, 20), a = c("r", "p", "q", "r"), b = c("v", "u", "v", "v"), g = c(10, 4, 8, 6)
)

matrices <- c(
  "x + z", "x * z", "x:z", "0 + x", "x - 1", "-1 + x + 1", "1", "a", "0 + a", "0 + a + b", "0 + x + a", "a * b", "a:b",
  "0 + a:b", "0 + a * b", "a + a:b", "b + b:a", "a / b", "a / x", "0 + a / x", "a + b %in% a", "(a + b) / x", "x:a",
  "x * a", "x + x:a", "0 + x:a", "0 + x + x:a", "x:z:a", "x:z + x:a", "a * b * x", "(a + b + x)^2", "(a + b + x)^3 - a:b",
  "(a + b):x", "a:b + x", "a * b - a", "a:b + a:x", "a + a + a:a", "x + z - x", "a / b / x", "factor(g) * b",
  "log(z) + sqrt(z) + exp(x)", "I(x^2) + I(-z^2) + I(2^-z) + I(x / z * 2) + I(x - z - 1)",
  "I(x %% 2) + I(-x %/% 2) + I(year^3)", "log(z, 2) + log(z, base = 10) + log1p(z) + abs(x - 5) + round(x, 1)",
  "pmin(x, 5) + pmax(x, z, 2) + ifelse(x > 5, x, z)", "I(x > 5) + I(a == 'p') + I(a %in% c('p', 'r') & !(z < 2))",
  "sin(x) + cos(2 * pi * z) + atan(x) + tanh(z) + floor(x) + ceiling(z)",
  "poly(x, 1)", "poly(x, 4)", "poly(year, 5)", "poly(x, degree = 3, raw = TRUE)", "poly(tied, 3)", "a * poly(x, 2)",
  "poly(x, 2):poly(z, 2)", "poly(log(z), 2)", "scale(x)", "scale(x, scale = FALSE)", "scale(x, center = FALSE)",
  "scale(x, center = 2, scale = 3)", "scale(year):a", "bs(x)", "bs(x, 5)", "bs(x, df = 4, degree = 1)", "bs(x, df = 5, degree = 2)",
  "0 + bs(x, df = 6, intercept = TRUE)", "bs(x, knots = c(4, 6))", "bs(tied, 7)", "bs(year, 6)",
  "bs(x, 5, Boundary.knots = c(3, 7))", "ns(x)", "ns(x, 2)", "ns(x, 4)", "ns(year, df = 5)", "ns(tied, 3)", "ns(tied, 4)",
  "0 + ns(x, 4, intercept = TRUE)", "ns(x, knots = c(6, 4))", "ns(x, 3, Boundary.knots = c(3, 7))", "b * ns(x, 2)",
  "ns(x, 2):b:bs(z)", "cut(x, c(-Inf, 4, 6, Inf))", "cut(tied, c(0, 4, 6, 13), include.lowest = TRUE)",
  "cut(tied, c(0, 4, 6, 13), right = FALSE, include.lowest = TRUE)", "cut(year, seq(1970, 2030, by = 30))"
)
same <- function(formulas) setNames(formulas, formulas)
matrices <- c(
  same(matrices),
  "C(a, ref='q') * x" = "relevel(factor(a), 'q') * x", "C(g, ref=8)" = "relevel(factor(g), '8')",
  "C(a, levels=c('r', 'p', 'q'))" = "factor(a, levels = c('r', 'p', 'q'))", "center(x)" = "scale(x, scale = FALSE)",
  # Since 4.3, R moves a knot that falls on the boundary. This spells out where to, for an older R.
  "ns(zeros, 4)" = "ns(zeros, knots = c(3.5 / 8, 3.5, 9.25))"
)
matrix_case <- function(right) {
  frame <- model.frame(as.formula(paste("~", right)), train)
  terms <- terms(frame)
  later <- model.frame(terms, new, xlev = .getXlevels(terms, frame))
  unname(rbind(model.matrix(terms, frame)[1:4, , drop = FALSE], model.matrix(terms, later)))
}

fit_case <- function(formula, family = "gaussian", link = "identity") {
  r_family <- get(if (family == "gamma") "Gamma" else family)(link)
  fit <- glm(as.formula(formula), r_family, train, control = glm.control(1e-15, 200))
  on_link <- predict(fit, new, se.fit = TRUE)
  critical <- if (family %in% c("binomial", "poisson")) qnorm(0.95) else qt(0.95, fit$df.residual)
  ends <- r_family$linkinv(on_link$fit + outer(on_link$se.fit, c(-critical, critical)))
  case <- list(
    formula = formula, family = family, link = link, eta = unname(on_link$fit),
    confidence = unname(cbind(r_family$linkinv(on_link$fit), pmin(ends[, 1], ends[, 2]), pmax(ends[, 1], ends[, 2])))
  )
  if (family == "gaussian") {
    case$prediction <- unname(predict(lm(as.formula(formula), train), new, interval = "prediction", level = 0.9))
  }
  case
}
fits <- suppressWarnings(list(
  fit_case("y ~ a * x + ns(z, 3)"), fit_case("y ~ x + offset(z) + offset(log(z))"), fit_case("gappy ~ ns(x, 3) + scale(z)"),
  fit_case("log(y) ~ poly(year, 3) + b"), fit_case("k ~ a + x + offset(log(z))", "poisson", "log"),
  fit_case("k ~ a + x", "quasipoisson", "log"), fit_case("cbind(k, m) ~ x + b", "binomial", "logit"),
  fit_case("cbind(k, k + m - k) ~ x + b", "binomial", "probit"), fit_case("y ~ z + b", "gamma", "inverse")
))

bins <- cut(train$x, 3)
answers <- list(
  train = as.list(train), new = as.list(new), matrices = suppressWarnings(lapply(matrices, matrix_case)), fits = fits,
  bins = list(levels = levels(bins), codes = as.integer(bins) - 1)
)
text <- jsonlite::toJSON(answers, digits = I(12), auto_unbox = TRUE, na = "null")
writeLines(gsub("]],", "]],\n", text, fixed = TRUE), "answers.json")
