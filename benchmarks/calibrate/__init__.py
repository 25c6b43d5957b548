"""Do the intervals hold the truth? docs/calibration.md has the method and the table.

harness       what a scenario is, and how it is judged
counts        tables drawn from an explicit prior, for the nested, count and log-linear engines
regressions   fit_logistic, and the curator's logistic_regression
series        page views with suppressed days
real          the default prior on real histograms, tables and places; `histograms` loads the first
"""
