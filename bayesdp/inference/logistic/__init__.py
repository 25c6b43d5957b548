"""Logistic regression from a release. docs/logistic-engine.md derives the model.

regression, evidence   the model's terms and prior; the observations as sums over records, and their noise
support                the feature distribution, as weighted points
bootstrap, scenarios   those points, from enough public rows, or else from copulas
copula, weighing       the prior that scenarios are drawn from; leaving out those that did not fit
reduction, pilot       the few statistics that matter; a Gauss-Newton estimate, for starts and metrics
collapsed, walkers, records     the three engines' chains, whose compiled parts are in kernels/
engine, fitting        running them; `fit_logistic`, which loads the rest only when it is called
"""
