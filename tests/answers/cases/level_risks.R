# Risks and performance of many-level models. Needs nnet, ordinal, numDeriv, pROC and survival.

births <- dataset("MASS", "birthwt")
births$visits <- pmin(births$ftv, 3)
ages <- c(20, 30)

figures <- function(y, estimates, covariance, probabilities) {
  delta <- function(f) {
    gradient <- numDeriv::jacobian(f, estimates)
    list(estimate = c(f(estimates)), se = sqrt(rowSums(gradient %*% covariance * gradient)))
  }
  risks <- function(b, ...) colMeans(probabilities(b, transform(births, ...)))
  contrasts <- function(b) {
    no <- risks(b, smoke = 0)
    yes <- risks(b, smoke = 1)
    c(rbind(no, yes, yes - no, log(yes / no)))
  }
  p <- probabilities(estimates, births)
  y <- as.integer(factor(y))
  calibration <- function(formula, at) {
    sapply(seq_len(ncol(p)), function(j) {
      fit <- glm(formula, binomial, list(hit = y == j, z = qlogis(p[, j])), epsilon = 1e-14)
      coef(summary(fit))[at, 1:2]
    })
  }
  delong <- function(hit, score) {
    curve <- pROC::roc(hit, round(score, 10), direction = "<", quiet = TRUE)
    c(curve$auc, sqrt(pROC::var(curve)))
  }
  higher <- function(j) delong(y >= j, rowSums(p[, j:ncol(p), drop = FALSE]))
  concordance <- survival::concordance(y ~ round(p[, ncol(p)], 10))
  list(
    effects = delta(contrasts),
    slope = delta(function(b) (risks(b, age = age + 0.01) - risks(b, age = age - 0.01)) / 0.02),
    curve = delta(function(b) qlogis(c(rbind(risks(b, age = ages[1]), risks(b, age = ages[2]))))),
    rows = delta(function(b) qlogis(c(t(probabilities(b, births[1:2, ]))))),
    calibration_intercept = calibration(hit ~ offset(z), 1),
    calibration_slope = calibration(hit ~ z, 2),
    auc = sapply(seq_len(ncol(p)), function(j) delong(y == j, p[, j])),
    cumulative_auc = sapply(2:ncol(p), higher),
    c_statistic = rbind(concordance$concordance, sqrt(concordance$var))
  )
}

nominal <- nnet::multinom(
  race ~ age + smoke, births,
  Hess = TRUE, abstol = 0, reltol = 1e-16, maxit = 1000, trace = FALSE
)
ordered <- ordinal::clm(factor(visits) ~ age + smoke, data = births, gradTol = 1e-10)
softmax <- function(b, rows) {
  odds <- exp(cbind(0, cbind(1, rows$age, rows$smoke) %*% matrix(b, 3)))
  odds / rowSums(odds)
}
cumulative <- function(b, rows) {
  below <- plogis(outer(-b[4] * rows$age - b[5] * rows$smoke, unname(b[1:3]), "+"))
  unname(cbind(below, 1) - cbind(0, below))
}

multinomial <- figures(births$race, c(t(coef(nominal))), vcov(nominal), softmax)
ordinal <- figures(births$visits, coef(ordered), vcov(ordered), cumulative)
answers("level_risks.json", list(
  multinomial = multinomial[!names(multinomial) %in% c("cumulative_auc", "c_statistic")],
  ordinal = ordinal[names(ordinal) != "auc"]
))
