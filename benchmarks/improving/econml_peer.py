"""Fits one of EconML's learners, and then gives its actions each time that it reads a line.

python econml_peer.py logs.npz DEPTH asked.npy
"""

import sys
import time

import numpy as np
from econml.dr import DRLearner
from econml.policy import DRPolicyTree
from lightgbm import LGBMClassifier, LGBMRegressor


def main(source: str, depth: str, asked: str) -> None:
    logs, began = np.load(source), time.process_time()
    # Its automatic choice of these takes many minutes on 30,000 rows.
    trees = {"n_estimators": 60, "num_leaves": 8, "min_child_samples": 50, "verbose": -1}
    models = {
        "model_regression": LGBMRegressor(**trees),
        "model_propensity": LGBMClassifier(**trees),
    }
    learner = DRPolicyTree(max_depth=int(depth), **models) if int(depth) else DRLearner(**models)
    learner.random_state = 0
    learner.fit(logs["rewards"], logs["actions"], X=logs["observations"])
    print(time.process_time() - began, flush=True)
    actions = np.unique(logs["actions"])
    for _ in sys.stdin:
        states = np.load(asked)
        if int(depth):
            numbers = learner.predict(states)
        else:
            effects = learner.const_marginal_effect(states).reshape(len(states), -1)
            numbers = np.column_stack([np.zeros(len(states)), effects]).argmax(axis=1)
        np.save(asked, actions[numbers])
        print(flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
