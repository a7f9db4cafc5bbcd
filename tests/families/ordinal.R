# Makes ordinal.json. Run it in this folder.
library(ordinal)
set.seed(7)
n <- 120
d <- data.frame(x = round(rnorm(n), 2), g = sample(c("a", "b", "c"), n, TRUE), w = sample(3, n, TRUE),
                o = round(runif(n), 2), site = rep(1:30, 4))
d$y <- findInterval(d$x + (d$g == "b") + d$o + rlogis(n), c(-0.5, 0.7, 2)) + 1
fitted <- function(formula, link = "logit") clm(formula, data = d, weights = w, link = link, gradTol = 1e-10)
answer <- function(link) {
  fit <- fitted(factor(y) ~ x + g + offset(o), link)
  list(coef = coef(fit), se = sqrt(diag(vcov(fit))), loglik = fit$logLik,
       null = -2 * fitted(factor(y) ~ offset(o), link)$logLik)
}
plain <- clm(factor(y) ~ x + g, data = d, gradTol = 1e-10)
jsonlite::write_json(
  list(data = as.list(d), links = sapply(c("logit", "probit", "cloglog", "cauchit"), answer, simplify = FALSE),
       profile = confint(profile(plain, nsteps = 40)), terms = drop1(plain, test = "Chisq")$LRT[-1]),
  "ordinal.json", digits = 12, auto_unbox = TRUE)
