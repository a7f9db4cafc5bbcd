# Writes effects.json from data.csv, which answers.R simulates: Rscript tests/inference/effects.R
suppressMessages({library(MASS); library(car); library(emmeans); library(nnet); library(pROC); library(jsonlite)})
setwd(dirname(sub("--file=", "", grep("--file=", commandArgs(), value = TRUE))))
d <- read.csv("data.csv", stringsAsFactors = TRUE)
d$p <- factor(d$period %% 2)
d$late <- d$period > 4
tight <- glm.control(1e-13, 100)
numbers <- function(table, columns) unname(as.matrix(as.data.frame(table)[columns]))
means <- function(grid) numbers(table <- confint(grid), ncol(table) - c(4, 3, 1, 0))
compared <- function(grid, method, adjust) {
  table <- summary(contrast(grid, method, adjust = adjust), infer = TRUE)
  numbers(table, c(grep("estimate|ratio$", names(table))[1], grep("CL$", names(table)), ncol(table)))
}
out <- list()

linear <- lm(y ~ g * h + log(z) + x:p, d, weights = w)
logistic <- glm(event ~ g * x + h + z, binomial, d, control = tight)
counts <- glm(count ~ g + h + x + offset(log(years)), poisson, d, control = tight)
out$means <- list(
  linear = means(emmeans(linear, ~ g | h, nesting = NULL)),
  logistic = means(emmeans(logistic, ~ g | x, at = list(x = c(-1, 1)), type = "response")),
  counts = means(emmeans(counts, ~g, type = "response"))
)
out$contrasts <- list(
  tukey = compared(emmeans(linear, ~ g | h, nesting = NULL), "revpairwise", "tukey"),
  holm = compared(emmeans(linear, ~g, nesting = NULL), "revpairwise", "holm"),
  odds = compared(emmeans(logistic, ~g, type = "response"), "revpairwise", "tukey"),
  risks = compared(regrid(emmeans(logistic, ~g)), "trt.vs.ctrl", "none"),
  rates = compared(emmeans(counts, ~g, type = "response"), "trt.vs.ctrl", "none")
)
classes <- multinom(kind ~ x + h + g, d, reltol = 1e-16, maxit = 1000, trace = FALSE)
out$classes <- numbers(summary(emmeans(classes, ~ h | kind)), c("prob", "SE"))

options(contrasts = c("contr.sum", "contr.poly"))
third <- function(fit, ...) {
  table <- Anova(fit, type = 3, ...)
  numbers(table[rownames(table) != "(Intercept)", ], seq_along(table))
}
out$anova <- list(
  first = numbers(anova(lm(y ~ x + g * h, d, weights = w)), 1:5),
  first_logistic = numbers(anova(glm(event ~ x + g * h, binomial, d, control = tight), test = "LRT")[-1, ], c(1, 2, 5)),
  third = sapply(
    c("y ~ g * h * p", "y ~ g * x + g * h", "y ~ g / h + x", "y ~ 0 + g * h", "y ~ late * g", "y ~ poly(x, 2) * g * h"),
    function(formula) third(lm(as.formula(formula), d)), simplify = FALSE
  ),
  third_logistic = third(glm(event ~ g * h + x, binomial, d, control = tight)),
  third_gamma = third(glm(cost ~ g * h + x, Gamma, d, control = tight)),
  third_robust = third(lm(y ~ g * h + x, d), white.adjust = "hc3")[1:4, ]
)

dosed <- glm(event ~ x, binomial, d, control = tight)
out$ed50 <- c(ed50 <- dose.p(dosed), attr(ed50, "SE"))
out$auc <- as.numeric(ci.auc(roc(d$event, fitted(glm(event ~ g + h, binomial, d)), direction = "<", quiet = TRUE), 0.9))
writeLines(toJSON(out, digits = I(10), na = "string"), "effects.json")
