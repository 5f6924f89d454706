"""What all the searches share: the columns to search, each as small integer codes of fine bins.

    search = plan_search(formula, source, options, event)      # search_plan.py
    with read_candidates(search, source) as found:             # binned_data.py
        found.candidates[0].yes, found.candidates[0].no        # candidate.py: sums by bin
        found.parts.fold(...)                                  # each row's codes, for joint sums

A refit passes `found.search` and `resample=True`, so that it searches the same columns.
"""
