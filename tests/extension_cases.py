"""Each extension as a user writes it. reference/extensions.R has the same models for lavaan."""

from conftest import EXTENDED, GRANTS

import qsem

MEDIATOR = "Q ~ a*age; N ~ age; salary ~ b*Q + N + c*age; indirect := a*b; total := c + a*b"
GROWTH = """
i =~ 1*h1 + 1*h2 + 1*h3 + 1*h4
s =~ 0*h1 + 1*h2 + 2*h3 + 3*h4
h1 + h2 + h3 + h4 ~ 0*1
i + s ~ 1 + Q
"""
CASES = {
    "latent": {"model": "ability =~ t1 + t2 + t3; Q + N ~ ability"},
    "mediator": {"model": MEDIATOR},
    "productivity_predicts": {"model": "Q ~ N"},
    "growth": {"model": GROWTH},
    "curved": {"model": "Q + N ~ age + age:age + female + age:female"},
    "paper_and_person": {"model": "impact ~ team", "covariates": ["age"], "se": "observed"},
    "correlated_luck": {"model": "impact ~~ mentions", "se": "observed"},
    "outcome_factor": {
        "model": "level: 1\n spark =~ impact + mentions + reads\nlevel: 2\n Q =~ mentions + reads"
    },
    "works": {},
    "groups": {"group": "field", "covariates": ["age"]},
    "equal_groups": {
        "group": "field",
        "covariates": ["age"],
        "model": "impact ~~ c(l, l)*impact; Q ~ c(b, b)*age",
    },
    "nonlinear": {"model": "Q ~~ v*Q; Q ~ a*age; N ~ b*age; luck == 3*v; 10000*a*b == 1"},
    "robust": {"model": MEDIATOR, "paper_covariates": ["team"], "se": "robust"},
}


def fit_case(case):
    """Return the fit of one of the CASES to the extended careers."""
    works = {"grant": GRANTS} if case == "works" else None
    return qsem.fit(qsem.read(EXTENDED, works=works), **CASES[case])
