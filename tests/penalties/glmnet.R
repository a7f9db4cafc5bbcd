# Writes glmnet.json from the heights example. Run from the repository's root.
library(glmnet)
heights <- read.csv("examples/heights.csv")
X <- model.matrix(~ father + mother + sex + I(father * mother), heights)[, -1]
weights <- 1 + seq_len(nrow(X)) %% 3
alphas <- c(0.1, 0.03, 0.01)
answer <- function(y, family, ...) {
  coefs <- coef(glmnet(X, y, family, lambda = alphas, thresh = 1e-20, maxit = 1e8, ...))
  t(as.matrix(if (is.list(coefs)) do.call(rbind, coefs) else coefs))
}
height <- heights$height
cases <- list(
  gaussian = answer(height, "gaussian", weights = weights),
  binomial = answer(height > 67, "binomial", alpha = 0.5),
  poisson = answer(floor(height) %% 60, "poisson", alpha = 0.3, offset = log(weights)),
  multinomial = answer(factor((height > 64) + (height > 68)), "multinomial", alpha = 0.5)
)
jsonlite::write_json(cases, "tests/penalties/glmnet.json", digits = 11)
