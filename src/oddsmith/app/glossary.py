"""A short explanation of each term of art that the screens use."""

GLOSSARY = {
    "outcome": "The column that you want to explain or predict, such as died or defaulted.",
    "event": "The outcome's value that counts as a yes. Odds and probabilities are of this value.",
    "odds": "Events per non-event. 1 event to 4 non-events is odds of 0.25, or a probability of "
    "20%.",
    "odds ratio": "What the odds are multiplied by. 2 doubles the odds, 0.5 halves them, and 1 "
    "changes nothing.",
    "95% CI": "The confidence interval: the values that agree reasonably with the data. If it "
    "holds 1, the data also agree with no association.",
    "p-value": "How often chance alone would give a result this strong, if there were no "
    "association.",
    "predictor": "A column that may go with the outcome. Each one's odds ratio is adjusted for "
    "all the others.",
    "threshold": "A value that splits a number in two: those at or above it, and those below.",
    "reference": "The level with which a category's other levels are compared.",
    "missing codes": "Values that stand for no answer, such as 999. Put a semicolon between two.",
    "form": "A straight line gives one odds ratio for each rise. A curve may bend. Quartiles make "
    "four groups of equal size. A threshold makes two. A search finds the best threshold, and "
    "adjusts its p-value for having looked.",
    "interaction": "Lets one predictor's odds ratio depend on the value of another.",
    "study design": "Rows that share a patient, a hospital or a matched set are not independent. "
    "Saying so keeps the intervals honest.",
    "imputation": "Fills each gap several times with plausible values, and combines the results. "
    "Otherwise a row with a gap is left out.",
    "formula": "The model in one line: the outcome, then ~, then the predictors joined by +.",
    "crude": "A predictor's odds ratio by itself, with no adjustment for the others.",
    "subgroups": "One predictor's odds ratio within each group. The p-value for interaction "
    "tests whether those differ.",
    "validation": "A model flatters the rows that it was fitted to. Validation refits it many "
    "times, and tests each fit on rows that were held back.",
    "AUC": "The chance that a case with the event gets a higher probability than one without. "
    "0.5 is a coin toss, and 1 is perfect.",
    "calibration": "Whether predicted probabilities match what happened. A slope of 1 is ideal.",
    "VIF": "How much a predictor's overlap with the others inflates its variance. Over 5 is high.",
    "WoE": "Weight of evidence. Above 0, a band holds more than its share of the goods.",
    "IV": "Information value: how well a predictor parts goods from bads. Over 0.3 is strong.",
    "Gini": "How well the score ranks goods above bads. 0 is chance, and 1 is perfect.",
    "KS": "The widest gap between the shares of bads and of goods below any one score.",
    "SMD": "The standardised mean difference between groups. Under 0.1 is usually called balanced.",
}
