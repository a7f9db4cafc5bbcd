# Writes zeros.csv and zeros.json. Run it in this folder.
library(pscl); library(sandwich)
set.seed(4)
n <- 240
d <- data.frame(x = round(rnorm(n), 2), z = round(rnorm(n), 2), g = sample(letters[1:3], n, TRUE),
                t = sample(1:3, n, TRUE), w = sample(1:3, n, TRUE), site = rep(1:48, 5))
d$y <- rnbinom(n, 2.5, mu = d$t * exp(0.6 + 0.4 * d$x + 0.3 * (d$g == "b"))) * (runif(n) > plogis(-0.6 + d$z))
write.csv(d, "zeros.csv", row.names = FALSE, quote = FALSE)

field <- function(name, x) sprintf('"%s": [%s]', name, paste(sprintf("%.10g", x), collapse = ", "))
entry <- function(name, ...) sprintf('"%s": {%s}', name, paste(mapply(field, names(list(...)), list(...)), collapse = ", "))
entries <- NULL
for (form in c("zero", "hurdle")) for (family in c("poisson", "negative_binomial")) {
  dist <- if (family == "poisson") family else "negbin"
  run <- function(f, ...) (if (form == "zero") zeroinfl else hurdle)(f, d, dist = dist, reltol = 1e-15, ...)
  m <- run(y ~ x + g + offset(log(t)) | z + g)
  signs <- rep(c(1, if (form == "zero") 1 else -1), each = 4)
  without <- list(y ~ g + offset(log(t)) | z + g, y ~ x + offset(log(t)) | z + g,
                  y ~ x + g + offset(log(t)) | g, y ~ x + g + offset(log(t)) | z)
  entries <- c(entries, entry(paste(form, family), coef = signs * coef(m), se = sqrt(diag(vcov(m))), loglik = m$loglik,
    theta = c(m$theta, m$theta * m$SE.logtheta), mean = head(predict(m)), count = head(predict(m, type = "count")),
    p_zero = head(predict(m, type = "prob")[, 1]), pearson = head(residuals(m, "pearson")),
    null = run(y ~ offset(log(t)) | 1)$loglik, lr = sapply(without, function(f) 2 * (m$loglik - run(f)$loglik)),
    HC0 = sqrt(diag(sandwich(m))), cluster = sqrt(diag(vcovCL(m, d$site, type = "HC0")))))
}
m <- MASS::glm.nb(y ~ x + g, d)
entries <- c(entries, entry("plain", theta = c(m$theta, m$SE.theta), lr = 2 * (logLik(m) - logLik(glm(y ~ x + g, poisson, d)))))
writeLines(c("{", paste(entries, collapse = ",\n"), "}"), "zeros.json")
