"""The values that the attributes of ai.onnx.ml may have."""

from shapecheck.solver import choices
from shapecheck_rules.ml import DOMAIN

_MACHINES, _TREES = ("SVMClassifier", "SVMRegressor"), ("TreeEnsembleClassifier", "TreeEnsembleRegressor")
_TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")
_NODES = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ", "LEAF")

choices("CastMap", domain=DOMAIN, cast_to=("TO_FLOAT", "TO_STRING", "TO_INT64"), map_form=("DENSE", "SPARSE"))
choices("Normalizer", domain=DOMAIN, norm=("MAX", "L1", "L2"))
choices("LinearClassifier", "LinearRegressor", *_MACHINES, *_TREES, domain=DOMAIN, post_transform=_TRANSFORMS)
choices(*_MACHINES, domain=DOMAIN, kernel_type=("LINEAR", "POLY", "RBF", "SIGMOID"))
choices(*_TREES, domain=DOMAIN, nodes_modes=_NODES)
choices("TreeEnsembleRegressor", domain=DOMAIN, aggregate_function=("AVERAGE", "SUM", "MIN", "MAX"))
choices("TreeEnsemble", domain=DOMAIN, aggregate_function=range(4), post_transform=range(5))
