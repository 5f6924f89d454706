# Surveys and GEE. Needs survey, geepack and MASS. The survey is simulated, and stored as `data`.

library(survey)

set.seed(18)
unit <- data.frame(stratum = rep(1:8, c(2, 2, 3, 2, 4, 2, 2, 3)), effect = rnorm(20, 0, 0.5))
unit$psu <- ave(unit$stratum, unit$stratum, FUN = seq_along)
people <- unit[sample(20, 500, replace = TRUE), ]
people$age <- round(runif(500, 10, 80))
people$female <- rbinom(500, 1, 0.5)
people$weight <- round(exp(rnorm(500, 3, 0.6)) * people$stratum, 1)
latent <- with(people, effect + 0.03 * (age - 45) + 0.5 * female + rlogis(500))
people$y <- as.integer(latent > 0.5)
people$grade <- findInterval(latent, c(-0.5, 1))
people$effect <- NULL

whole <- svydesign(~psu, strata = ~stratum, weights = ~weight, nest = TRUE, data = people)
figures <- function(design, df = degf(design)) {
  fit <- svyglm(y ~ age + female, design, family = quasibinomial, epsilon = 1e-14, maxit = 50)
  limits <- confint(fit, ddf = df)
  test <- regTermTest(fit, ~female, df = df)
  lapply(list(coef = coef(fit), se = SE(fit), lower = limits[, 1], df = df, p = test$p), as.vector)
}
rows <- svydesign(~1, strata = ~stratum, weights = ~weight, data = people)
ordinal <- svyolr(ordered(grade) ~ age + female, whole, control = list(reltol = 1e-15, ndeps = rep(1e-5, 4)))

ohio <- dataset("geepack", "ohio")
uneven <- ohio[(ohio$id * 7 + ohio$age) %% 5 > 0, ]
gee <- geepack::geeglm(
  resp ~ age + smoke, binomial, uneven,
  id = id, corstr = "exchangeable", control = geepack::geese.control(epsilon = 1e-12, maxit = 100)
)

answers("clustered.json", list(
  data = as.list(people),
  whole = figures(whole),
  domain = figures(subset(whole, age >= 72 & stratum != 3), degf(whole)),
  rows = figures(rows),
  rows_domain = figures(subset(rows, age >= 60), degf(rows)),
  unstratified = figures(svydesign(~stratum, weights = ~weight, data = people)),
  ordinal = list(coef = unname(coef(ordinal)[1:2]), se = unname(SE(ordinal)[1:2])),
  shares = list(female = as.vector(svyby(~female, ~y, whole, svymean)$female)),
  gee = list(
    coef = unname(coef(gee)), se = sqrt(diag(gee$geese$vbeta)), correlation = unname(gee$geese$alpha)
  )
))
