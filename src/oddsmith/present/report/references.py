"""The works that a Methods paragraph cites, in Vancouver style."""

REFERENCES = {
    "austin": "Austin PC. Balance diagnostics for comparing the distribution of baseline "
    "covariates between treatment groups in propensity-score matched samples. Stat Med. "
    "2009;28:3083-3107.",
    "barnard": "Barnard J, Rubin DB. Small-sample degrees of freedom with multiple imputation. "
    "Biometrika. 1999;86:948-955.",
    "bartlett": "Bartlett JW, Seaman SR, White IR, Carpenter JR. Multiple imputation of "
    "covariates by fully conditional specification: accommodating the substantive model. Stat "
    "Methods Med Res. 2015;24:462-487.",
    "binder": "Binder DA. On the variances of asymptotically normal estimators from complex "
    "surveys. Int Stat Rev. 1983;51:279-292.",
    "breslow": "Breslow NE, Day NE. Statistical Methods in Cancer Research. Volume I: The "
    "Analysis of Case-Control Studies. Lyon: International Agency for Research on Cancer; 1980.",
    "delong": "DeLong ER, DeLong DM, Clarke-Pearson DL. Comparing the areas under two or more "
    "correlated receiver operating characteristic curves: a nonparametric approach. Biometrics. "
    "1988;44:837-845.",
    "elastic net": "Zou H, Hastie T. Regularization and variable selection via the elastic net. "
    "J R Stat Soc Series B. 2005;67:301-320.",
    "firth": "Firth D. Bias reduction of maximum likelihood estimates. Biometrika. 1993;80:27-38.",
    "fox": "Fox J, Monette G. Generalized collinearity diagnostics. J Am Stat Assoc. "
    "1992;87:178-183.",
    "harrell": "Harrell FE Jr. Regression Modeling Strategies. 2nd ed. Cham: Springer; 2015.",
    "heinze": "Heinze G, Schemper M. A solution to the problem of separation in logistic "
    "regression. Stat Med. 2002;21:2409-2419.",
    "hosmer": "Hosmer DW, Lemeshow S, Sturdivant RX. Applied Logistic Regression. 3rd ed. "
    "Hoboken: Wiley; 2013.",
    "ici": "Austin PC, Steyerberg EW. The Integrated Calibration Index (ICI) and related metrics "
    "for quantifying the calibration of logistic regression models. Stat Med. 2019;38:4051-4065.",
    "knol": "Knol MJ, VanderWeele TJ. Recommendations for presenting analyses of effect "
    "modification and interaction. Int J Epidemiol. 2012;41:514-520.",
    "larsen": "Larsen K, Merlo J. Appropriate assessment of neighborhood effects on individual "
    "health: integrating random and fixed effects in multilevel logistic regression. Am J "
    "Epidemiol. 2005;161:81-88.",
    "lasso": "Tibshirani R. Regression shrinkage and selection via the lasso. J R Stat Soc "
    "Series B. 1996;58:267-288.",
    "liang": "Liang KY, Zeger SL. Longitudinal data analysis using generalized linear models. "
    "Biometrika. 1986;73:13-22.",
    "mancl": "Mancl LA, DeRouen TA. A covariance estimator for GEE with improved small-sample "
    "properties. Biometrics. 2001;57:126-134.",
    "mccullagh": "McCullagh P. Regression models for ordinal data. J R Stat Soc Series B. "
    "1980;42:109-142.",
    "miller": "Miller R, Siegmund D. Maximally selected chi square statistics. Biometrics. "
    "1982;38:1011-1016.",
    "muller": "Muller CJ, MacLehose RF. Estimating predicted probabilities from logistic "
    "regression: different methods correspond to different target populations. Int J Epidemiol. "
    "2014;43:962-970.",
    "peterson": "Peterson B, Harrell FE Jr. Partial proportional odds models for ordinal "
    "response variables. Appl Stat. 1990;39:205-217.",
    "pinheiro": "Pinheiro JC, Bates DM. Approximations to the log-likelihood function in the "
    "nonlinear mixed-effects model. J Comput Graph Stat. 1995;4:12-35.",
    "puhr": "Puhr R, Heinze G, Nold M, Lusa L, Geroldinger A. Firth's logistic regression with "
    "rare events: accurate effect estimates and predictions? Stat Med. 2017;36:2302-2317.",
    "rao": "Rao JNK, Scott AJ. On chi-squared tests for multiway contingency tables with cell "
    "proportions estimated from survey data. Ann Stat. 1984;12:46-60.",
    "ridge": "le Cessie S, van Houwelingen JC. Ridge estimators in logistic regression. Appl "
    "Stat. 1992;41:191-201.",
    "riley": "Riley RD, Ensor J, Snell KIE, et al. Calculating the sample size required for "
    "developing a clinical prediction model. BMJ. 2020;368:m441.",
    "rubin": "Rubin DB. Multiple Imputation for Nonresponse in Surveys. New York: Wiley; 1987.",
    "siddiqi": "Siddiqi N. Credit Risk Scorecards: Developing and Implementing Intelligent "
    "Credit Scoring. Hoboken: Wiley; 2006.",
    "steyerberg": "Steyerberg EW, Borsboom GJ, van Houwelingen HC, Eijkemans MJ, Habbema JD. "
    "Validation and updating of predictive logistic regression models: a study on sample size and "
    "shrinkage. Stat Med. 2004;23:2567-2586.",
    "vickers": "Vickers AJ, Elkin EB. Decision curve analysis: a novel method for evaluating "
    "prediction models. Med Decis Making. 2006;26:565-574.",
    "white": "White H. Maximum likelihood estimation of misspecified models. Econometrica. "
    "1982;50:1-25.",
}

# A method that is named in a sentence is cited there, the first time.
CITED_BY_PHRASE = {
    "standardised mean differences": ("austin",),
    "Rao-Scott": ("rao",),
    "regression with proportional odds": ("mccullagh",),
    "partial proportional odds": ("peterson",),
    "conditional logistic regression": ("breslow",),
    "Firth's penalised": ("firth", "heinze"),
    "(FLIC)": ("puhr",),
    "generalised estimating equations": ("liang",),
    "ridge penalty": ("ridge",),
    "lasso penalty": ("lasso",),
    "elastic net penalty": ("elastic net",),
    "Gauss-Hermite": ("pinheiro",),
    "median odds ratio": ("larsen",),
    "(HC0)": ("white",),
    "cluster jackknife": ("mancl",),
    "cluster sandwich": ("liang",),
    "Taylor linearisation": ("binder",),
    "substantive-model-compatible": ("bartlett",),
    "Rubin's rules": ("rubin",),
    "Barnard-Rubin": ("barnard",),
    "restricted cubic spline": ("harrell",),
    "for optimism by": ("harrell",),
    "maximally selected": ("miller",),
    "weight of evidence": ("siddiqi",),
    "marginal standardisation": ("muller",),
    "(RERI)": ("knol",),
    "Hosmer-Lemeshow": ("hosmer",),
    "variance inflation": ("fox",),
    "logistic recalibration": ("steyerberg",),
    "DeLong": ("delong",),
    "integrated calibration index": ("ici",),
    "decision curve": ("vickers",),
    "Riley": ("riley",),
}
