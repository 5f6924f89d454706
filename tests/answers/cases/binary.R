# The binary model. Needs brglm2, glmnet, logistf, lpSolveAPI, marginaleffects, pROC and sandwich.
# Intervals are 95%, on the log-odds scale unless their name says otherwise.

TIGHT <- glm.control(epsilon = 1e-14, maxit = 100)
CHI2_95 <- qchisq(0.95, 1)

# `formula` and `options` are Oddsmith's. `compute` takes the data to R's figures.
case <- function(package, item, formula, compute, options = setNames(list(), character())) {
  expected <- compute(dataset(package, item))
  list(dataset = c(package, item), formula = formula, options = options, expected = expected)
}

# R's name for a term, or for each column of a fit, as Oddsmith writes it.
term_name <- function(label) {
  label <- sub("^(I|factor)\\((.*)\\)$", "\\2", label)
  sub("^splines::ns\\((\\w+),.*", "spline(\\1)", label)
}

column_names <- function(fit) {
  names <- sub("^I\\((.*)\\)TRUE$", "\\1", names(coef(fit)))
  for (factor in names(fit$xlevels)) {
    for (level in fit$xlevels[[factor]]) {
      ours <- sprintf("%s[%s]", term_name(factor), level)
      theirs <- sprintf("\\Q%s%s\\E(?=:|$)", factor, level)
      names <- sub(theirs, ours, names, perl = TRUE)
    }
  }
  sub("(Intercept)", "Intercept", names, fixed = TRUE)
}

by_column <- function(values, fit) by_name(values, column_names(fit))

first_five <- function(values) unname(head(drop(values), 5))

counts <- function(fit) {
  weights <- fit$prior.weights
  list(n = sum(weights), n_dropped = length(fit$na.action), events = round(sum(weights * fit$y)))
}

# Where a profile's likelihood-ratio statistic reaches its 95% point, on each side of the estimate.
profile_interval <- function(statistic, estimate, std_error) {
  vapply(c(-1, 1), function(side) {
    excess <- function(distance) statistic(estimate + side * distance * std_error) - CHI2_95
    estimate + side * std_error * uniroot(excess, c(0, 3), extendInt = "upX", tol = 1e-11)$root
  }, 0)
}

# Maximum likelihood -----------------------------------------------------------------------------

# glm takes its covariance from the step before the last, so the fit is repeated from its answer.
logistic <- function(formula, data, weights = NULL) {
  fit <- function(start) {
    do.call(glm, list(formula, binomial, data, weights = weights, start = start, control = TIGHT))
  }
  fit(coef(fit(NULL)))
}

# With trials, the log-likelihoods include the binomial coefficients. The null model has the offset.
estimates <- function(fit, covariance = vcov(fit)) {
  loglik <- as.numeric(logLik(fit))
  c(counts(fit), list(
    n_rows = length(fit$y),
    coef = by_column(coef(fit), fit),
    se = by_column(sqrt(diag(covariance)), fit),
    loglik = loglik,
    null_loglik = loglik - (fit$null.deviance - fit$deviance) / 2,
    aic = AIC(fit),
    fitted_first5 = first_five(fitted(fit))
  ))
}

# By root finding, since confint() interpolates and is good to only about four digits.
profile_intervals <- function(fit) {
  x <- model.matrix(fit)
  offset <- if (is.null(fit$offset)) 0 else fit$offset
  bounds <- vapply(seq_len(ncol(x)), function(j) {
    statistic <- function(value) {
      glm.fit(
        x[, -j, drop = FALSE], fit$y, fit$prior.weights, etastart = fit$linear.predictors,
        offset = offset + value * x[, j], family = binomial(), control = TIGHT
      )$deviance - fit$deviance
    }
    profile_interval(statistic, coef(fit)[[j]], sqrt(vcov(fit)[j, j]))
  }, numeric(2))
  list(profile_ci = by_column(t(bounds), fit))
}

chi2_test <- function(chi2, df) list(chi2 = chi2, df = df, p = pchisq(chi2, df, lower.tail = FALSE))

# Of whole terms. A main effect inside an interaction is not tested.
lr_tests <- function(fit) {
  tests <- drop1(fit, test = "LRT")[-1, ]
  list(lr_tests = setNames(Map(chi2_test, tests$LRT, tests$Df), term_name(rownames(tests))))
}

# With DeLong's variance. Rounding keeps equal rows tied, and a tie counts one half.
auc <- function(fit) {
  curve <- pROC::roc(fit$y, round(fitted(fit), 13), levels = 0:1, direction = "<")
  list(
    auc = as.numeric(curve$auc),
    auc_se = sqrt(pROC::var(curve, method = "delong")),
    auc_ci = as.numeric(pROC::ci.auc(curve, method = "delong"))[-2]
  )
}

ordinary <- function(formula) {
  function(data) {
    fit <- logistic(formula, data)
    c(estimates(fit), profile_intervals(fit), lr_tests(fit), auc(fit))
  }
}

with_trials <- function(data) {
  fit <- logistic(cbind(Menarche, Total - Menarche) ~ Age, data)
  c(estimates(fit), profile_intervals(fit), lr_tests(fit), deviance = fit$deviance)
}

with_counts <- function(data) {
  fit <- logistic(Admit == "Admitted" ~ Gender + Dept, data, data$Freq)
  c(estimates(fit), profile_intervals(fit), lr_tests(fit))
}

model_std_errors <- function(fit) list(se_model = by_column(sqrt(diag(vcov(fit))), fit))

robust <- function(data) {
  fit <- logistic(participation ~ income + age + education + youngkids + oldkids + foreign, data)
  c(estimates(fit, sandwich::sandwich(fit)), model_std_errors(fit), small_sample_factor = 1)
}

# HC0 by cluster, times G / (G - 1).
clustered <- function(data) {
  fit <- logistic(resp ~ age + smoke, data)
  covariance <- sandwich::vcovCL(fit, cluster = data$id, type = "HC0", cadjust = TRUE)
  g <- length(unique(data$id))
  c(estimates(fit, covariance), model_std_errors(fit), list(
    n_clusters = g, small_sample_factor = g / (g - 1)
  ))
}

# A spline's coefficients depend on its basis, so only the other terms' are kept.
with_spline <- function(data) {
  fit <- logistic(
    switch ~ splines::ns(arsenic, knots = c(1, 1.8), Boundary.knots = c(0.6, 4)) + distance +
      education,
    data
  )
  linear <- logistic(switch ~ arsenic + distance + education, data)
  figures <- estimates(fit)
  figures[c("coef", "se")] <- lapply(figures[c("coef", "se")], `[`, c("distance", "education"))
  nonlinearity <- chi2_test(linear$deviance - fit$deviance, fit$rank - linear$rank)
  c(figures, lr_tests(fit), auc(fit), list(
    n_parameters = fit$rank, nonlinearity_lr = list("spline(arsenic)" = nonlinearity)
  ))
}

# Risks averaged over all the rows, with the delta method. The ratio's interval is on the log scale.
marginal <- function(data) {
  fit <- logistic(outcome ~ smoker + age, transform(data, outcome = outcome == "Dead"))
  at <- function(level) {
    x <- model.matrix(fit)
    x[, "smokerYes"] <- level
    eta <- drop(x %*% coef(fit))
    list(estimate = mean(plogis(eta)), gradient = colMeans(x * dlogis(eta)))
  }
  delta_method <- function(estimate, gradient) {
    se <- sqrt(drop(gradient %*% vcov(fit) %*% gradient))
    list(estimate = estimate, se = se, ci = estimate + qnorm(c(0.025, 0.975)) * se)
  }
  no <- at(0)
  yes <- at(1)
  difference <- delta_method(yes$estimate - no$estimate, yes$gradient - no$gradient)
  log_ratio <- delta_method(
    log(yes$estimate / no$estimate), yes$gradient / yes$estimate - no$gradient / no$estimate
  )
  # The exact gradients are checked against marginaleffects, whose own are good to about 1e-6.
  peer <- function(comparison) {
    result <- marginaleffects::avg_comparisons(fit, variables = "smoker", comparison = comparison)
    list(estimate = result$estimate, se = result$std.error)
  }
  stopifnot(
    all.equal(peer("differenceavg"), difference[1:2], tolerance = 1e-5),
    all.equal(peer("lnratioavg"), log_ratio[1:2], tolerance = 1e-5)
  )
  c(estimates(fit), list(
    risk_unexposed = no$estimate, risk_unexposed_se = do.call(delta_method, no)$se,
    risk_exposed = yes$estimate, risk_exposed_se = do.call(delta_method, yes)$se,
    risk_difference = difference$estimate, risk_difference_se = difference$se,
    risk_difference_ci = difference$ci,
    risk_ratio = exp(log_ratio$estimate), log_risk_ratio_se = log_ratio$se,
    risk_ratio_ci = exp(log_ratio$ci)
  ))
}

# Separation and Firth's method ------------------------------------------------------------------

# Linear programmes over the directions b that have (2y - 1) x'b >= 0 in every row (Konis 2007).
separation <- function(fit) {
  signed <- model.matrix(fit) * (2 * fit$y - 1)
  k <- ncol(signed)
  programme <- lpSolveAPI::make.lp(0, k)
  for (i in seq_len(nrow(signed))) lpSolveAPI::add.constraint(programme, signed[i, ], ">=", 0)
  lpSolveAPI::set.bounds(programme, lower = rep(-1, k), upper = rep(1, k))
  can_be_positive <- function(objective) {
    lpSolveAPI::set.objfn(programme, -objective, seq_len(k))
    stopifnot(solve(programme) == 0)
    lpSolveAPI::get.objective(programme) < -1e-7
  }
  predicted <- apply(signed, 1, can_be_positive)
  signs <- paste0(
    ifelse(apply(diag(k), 1, can_be_positive), "+", ""),
    ifelse(apply(-diag(k), 1, can_be_positive), "-", "")
  )
  list(
    separation = if (all(predicted)) "complete" else "quasi-complete",
    infinite_terms = by_column(paste0(signs, "inf"), fit)[signs != ""],
    n_perfectly_predicted = sum(predicted)
  )
}

penalised_loglik <- function(beta, x, y) {
  eta <- drop(x %*% beta)
  information <- crossprod(x * sqrt(dlogis(eta)))
  sum(plogis((2 * y - 1) * eta, log.p = TRUE)) + determinant(information)$modulus[[1]] / 2
}

# Where the quadratic approximation puts the maximum with coefficient j fixed at a value.
along_profile <- function(fit, j, value) {
  coef(fit) + vcov(fit)[, j] / vcov(fit)[j, j] * (value - coef(fit)[j])
}

# The maximum with coefficient j fixed at a value, keeping the penalty of the full design.
by_logistf <- function(fit, j, value) {
  x <- model.matrix(fit)
  y <- fit$y
  control <- logistf::logistf.control(maxit = 5000, maxstep = 1, gconv = 1e-9, xconv = 1e-9)
  constrained <- logistf::logistf(
    y ~ x - 1, init = along_profile(fit, j, value), pl = FALSE, control = control,
    modcontrol = logistf::logistf.mod.control(terms.fit = seq_len(ncol(x))[-j])
  )
  penalised_loglik(replace(coef(constrained), j, value), x, y)
}

# The same where there are several modes, of which logistf can stop at a lower one.
by_multistart <- function(fit, j, value) {
  x <- model.matrix(fit)
  loss <- function(others) -penalised_loglik(append(others, value, j - 1), x, fit$y)
  scales <- c(0, 0.5, 1, 2, 4, value / coef(fit)[j])
  starts <- rbind(along_profile(fit, j, value), scales %o% coef(fit))[, -j]
  starts <- starts[is.finite(apply(starts, 1, loss)), ]
  -min(apply(starts, 1, function(start) {
    optim(start, loss, control = list(reltol = 1e-15, maxit = 5000))$value
  }))
}

# The standard errors are from the inverse information at Firth's estimates, as in brglm2.
firth <- function(formula, constrained_maximum = by_logistf) {
  function(data) {
    fit <- glm(
      formula, binomial, data, method = brglm2::brglmFit, type = "AS_mean",
      start = numeric(ncol(model.matrix(formula, data))),
      epsilon = 1e-10, maxit = 5000, slowit = 0.5
    )
    stopifnot(fit$converged)
    x <- model.matrix(fit)
    beta <- coef(fit)
    se <- sqrt(diag(vcov(fit)))
    maximum <- penalised_loglik(beta, x, fit$y)
    statistic <- function(j, value) 2 * (maximum - constrained_maximum(fit, j, value))
    bounds <- vapply(seq_along(beta), function(j) {
      profile_interval(function(value) statistic(j, value), beta[[j]], se[[j]])
    }, numeric(2))
    chi2 <- vapply(seq_along(beta), statistic, 0, value = 0)
    # FLIC refits the intercept by maximum likelihood, with Firth's slopes as an offset.
    shift <- coef(glm(fit$y ~ offset(drop(x %*% beta)), binomial, start = 0, control = TIGHT))
    c(counts(fit), separation(fit), list(
      coef = by_column(beta, fit),
      se = by_column(se, fit),
      penalized_loglik = maximum,
      profile_ci = by_column(t(bounds), fit),
      lr_chi2 = by_column(chi2, fit),
      lr_p = by_column(pchisq(chi2, 1, lower.tail = FALSE), fit),
      fitted_first5 = first_five(fitted(fit)),
      flic_intercept = beta[[1]] + shift[[1]]
    ))
  }
}

# Penalties --------------------------------------------------------------------------------------

# The objective is -loglik / n plus the penalty on the slopes times, if standardised, their columns'
# standard deviations with divisor n.
penalised_case <- function(package, item, formula, r_formula, method, standardize, strength) {
  compute <- function(data) {
    plain <- logistic(r_formula, data)
    x <- model.matrix(plain)
    mix <- as.numeric(method == "lasso")
    fit <- glmnet::glmnet(
      x[, -1], plain$y, "binomial", alpha = mix, lambda = strength, standardize = standardize,
      thresh = 1e-24
    )
    beta <- as.numeric(coef(fit))
    p <- plogis(drop(x %*% beta))
    loglik <- sum(dbinom(plain$y, 1, p, log = TRUE))
    scales <- if (standardize) sqrt(colMeans(scale(x, scale = FALSE)^2)) else 1
    slopes <- (beta * scales)[-1]
    c(counts(plain), list(
      coef = by_column(beta, plain),
      zero_terms = as.list(column_names(plain)[beta == 0]),
      loglik = loglik,
      objective = -loglik / nrow(x) + strength * sum(mix * abs(slopes) + (1 - mix) * slopes^2 / 2),
      fitted_first5 = first_five(p)
    ))
  }
  options <- list(method = method, standardize = standardize, strength = strength)
  case(package, item, formula, compute, options)
}

answers("r.json", list(
  plain_birthwt = case(
    "MASS", "birthwt", "low ~ age + lwt + C(race) + smoke + ht + ui",
    ordinary(low ~ age + lwt + factor(race) + smoke + ht + ui)
  ),
  plain_urine = case(
    "boot", "urine", "r ~ gravity + ph + osmo + cond + urea + calc",
    ordinary(r ~ gravity + ph + osmo + cond + urea + calc)
  ),
  threshold_melanoma = case(
    "MASS", "Melanoma", "(status == 1) ~ (thickness >= 2) + (age > 60) + ulcer + sex",
    ordinary(status == 1 ~ I(thickness >= 2) + I(age > 60) + ulcer + sex)
  ),
  interaction_titanicsurvival = case(
    "carData", "TitanicSurvival", "(survived == 'yes') ~ sex + age + passengerClass + sex:age",
    ordinary(survived == "yes" ~ sex + age + passengerClass + sex:age)
  ),
  interaction_cowles = case(
    "carData", "Cowles", "(volunteer == 'yes') ~ sex + neuroticism*extraversion",
    ordinary(volunteer == "yes" ~ sex + neuroticism * extraversion)
  ),
  trials_menarche = case("MASS", "menarche", "Menarche ~ Age", with_trials, list(trials = "Total")),
  weights_ucbadmissions = case(
    "datasets", "UCBAdmissions", "(Admit == 'Admitted') ~ Gender + Dept",
    with_counts, list(counts = "Freq")
  ),
  offset_chile = case(
    "carData", "Chile", "(C(vote) == 'Y') ~ sex + age + education + log(income)",
    ordinary(vote == "Y" ~ sex + age + education + log(income) + offset(statusquo)),
    list(offset = "statusquo")
  ),
  hc0_swisslabor = case(
    "AER", "SwissLabor",
    "(participation == 'yes') ~ income + age + education + youngkids + oldkids + foreign",
    robust, list(robust = TRUE)
  ),
  cluster_ohio = case("geepack", "ohio", "resp ~ age + smoke", clustered, list(cluster = "id")),
  spline_wells = case(
    "carData", "Wells",
    "(switch == 'yes') ~ spline(arsenic, knots=[0.6, 1, 1.8, 4]) + distance + education",
    with_spline
  ),
  separation_murderrates = case(
    "AER", "MurderRates", "(executions > 0) ~ time + income + noncauc + lfp + southern",
    firth(executions > 0 ~ time + income + noncauc + lfp + southern), list(method = "firth")
  ),
  separation_birthwt = case(
    "MASS", "birthwt", "low ~ lwt + smoke + ht + C(ptl)",
    firth(low ~ lwt + smoke + ht + factor(ptl)), list(method = "firth")
  ),
  separation_iris = case(
    "datasets", "iris", "(Species == 'setosa') ~ `Sepal.Length` + `Sepal.Width`",
    firth(Species == "setosa" ~ Sepal.Length + Sepal.Width, by_multistart), list(method = "firth")
  ),
  marginal_whickham = case(
    "mosaicData", "Whickham", "(outcome == 'Dead') ~ smoker + age",
    marginal, list(exposure = "smoker")
  ),
  ridge_pima_te = penalised_case(
    "MASS", "Pima.te", "(type == 'Yes') ~ npreg + glu + bp + skin + bmi + ped + age",
    type == "Yes" ~ npreg + glu + bp + skin + bmi + ped + age, "ridge", TRUE, 0.05
  ),
  lasso_nodal = penalised_case(
    "boot", "nodal", "r ~ aged + stage + grade + xray + acid",
    r ~ aged + stage + grade + xray + acid, "lasso", FALSE, 0.05
  )
))
