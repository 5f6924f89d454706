# Conditional logistic regression. Needs survival.

library(survival)

infert <- dataset("datasets", "infert")
bacteria <- dataset("MASS", "bacteria")
infert$weight <- 1 + infert$stratum %% 3
infert$shift <- infert$induced / 2

exactly <- coxph.control(eps = 1e-11, toler.chol = 1e-13, iter.max = 100)
figures <- function(fit, variance = vcov(fit)) {
  list(coef = unname(coef(fit)), se = unname(sqrt(diag(variance))), loglik = fit$loglik[2])
}
# With one case in each set Breslow's likelihood is the exact one, and it has scores by row.
breslow <- function(unit, weight = 1) {
  rows <- cbind(infert, time = 1, unit = unit, w = weight)
  coxph(
    Surv(time, case) ~ spontaneous + induced + strata(stratum), rows,
    ties = "breslow", control = exactly, cluster = unit, weights = w
  )
}
both <- clogit(case ~ spontaneous + induced + strata(stratum), infert, control = exactly)
alone <- clogit(case ~ spontaneous + strata(stratum), infert, control = exactly)
profile <- function(value) {
  infert$fixed <- value * infert$induced
  fit <- clogit(case ~ spontaneous + offset(fixed) + strata(stratum), infert, control = exactly)
  2 * (both$loglik[2] - fit$loglik[2]) - qchisq(0.95, 1)
}
clustered <- breslow(infert$age)
clusters <- length(unique(infert$age))

answers("conditional.json", list(
  plain = figures(both),
  crude = figures(alone),
  several_cases = figures(clogit(y == "y" ~ factor(week) + strata(ID), bacteria, control = exactly)),
  interaction = figures(
    clogit(case ~ spontaneous + spontaneous:age + strata(stratum), infert, control = exactly)
  ),
  offset = figures(
    clogit(case ~ spontaneous + offset(shift) + strata(stratum), infert, control = exactly)
  ),
  robust = figures(breslow(infert$stratum)),
  weights = figures(breslow(infert$stratum, infert$weight))[c("coef", "se")],
  cluster = figures(clustered, vcov(clustered) * clusters / (clusters - 1)),
  induced = list(
    chi2 = 2 * (both$loglik[2] - alone$loglik[2]),
    lower = uniroot(profile, c(0, 1.4), tol = 1e-12)$root,
    upper = uniroot(profile, c(1.4, 3), tol = 1e-12)$root
  )
))
