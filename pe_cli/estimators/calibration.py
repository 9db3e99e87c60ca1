"""The constants that set an answer's number, interval or verdict, each with what set it.

"The tuning tasks" are those of `benchmarks targets` and of the yardstick that are not held out, on
three seeds. "The logged tasks" are those of `benchmarks values` that are not held out, on eight.
A constant marked as a convention was not set by any measurement. Budgets, and the settings of the
models themselves, stand beside the models.
"""

from typing import NamedTuple

# The logs cannot answer if the policy leaves them more often than this, or if the interval covers
# more than this share of what the rewards allow. Conventions: no tuning task reaches either.
MOST_UNSUPPORTED = 0.5
MOST_OPEN = 0.6
# With fewer episodes than this, noise alone never makes an answer undetermined. A convention.
MANY_EPISODES = 100

# A model's value may pass what the rewards allow by this share of their range. A convention.
MODEL_SLACK = 0.05
# Where the interval has almost no width, a fixed model is sound within this share of the value. A
# convention.
MODEL_TOLERANCE = 0.01

# The margin of a mean is widened by this share. On the Boyan chains of `benchmarks coverage`, that
# raises the coverage from 94.2% to 95.4%.
NON_NORMALITY = 0.05
# A simulator fails if its replay misses by more than this many standard deviations of the returns,
# beyond noise. The worst miss on the tuning tasks is 0.15.
FAILED_REPLAY = 0.75
# It is exempt if it misses less than this share of a step's variance. Noiseless pendulums leave
# 2e-4, and Hopper, whose simulators are a few per cent off, 5e-3.
EXACT_STEPS = 2e-3
# A linear fit's allowance, as a share of its gain. Left alone with the tuning tasks of `targets`,
# LSTD covers 67% with 0, 77% with 0.5, and 82% with 1, for 1.4 times the width.
LSTD_SHRINKAGE = 0.5

# Weighted estimates need this many effective episodes to be a check, and this many to give the
# number. On the tuning tasks 17 of their 20 intervals held between the two, and 68 of 74 above.
LEAST_EFFECTIVE_EPISODES = 30
ENOUGH_EFFECTIVE_EPISODES = 100
# Weights show a lack of overlap if their mean is this many standard errors below 1. A convention.
SHORTFALL_SCORE = 3.0
# How many rows the pooled variance counts for in a state and action of a table. A convention, so
# that one seen only once has some variance.
PRIOR_ROWS = 2.0

# Up to this share of the episodes may be cut off early, and be completed by the others. A
# convention, for the episodes that are running when a recording stops.
FEW_CUT = 0.1
# A tail needs no model if its bounds are within this share of the margin. They then widen the
# interval by at most an eighth.
SMALL_TAIL = 0.25
# Fits of the tail are pooled if their held-out error is within this factor of the best. A
# convention.
TAIL_FIT_ERROR = 1.2
# States drift if a mean square grows by this factor and this many standard errors, unless this
# share of the episodes terminate and so show what follows. On the logged tasks the test fires on
# two, on every seed, and raises their coverage from 6 of 16 to 16.
DRIFT_GROWTH = 1.3
DRIFT_SCORE = 4.0
USUAL_ENDING = 0.25
# The past is looked into only for a tail that is at least this share of the value.
TAIL_OF_NOTE = 0.05
# And only if the fit of the present may be off by this share of the interval's width. A convention.
SLIGHT_BIAS = 0.2

# Simulators.

# A table borrows from neighbouring states where a policy has this chance of leaving its cells.
THIN_TABLE = 0.02


class Trust(NamedTuple):
    fold_spread: float  # the weight of each fold's difference from the mean
    # The allowance for a bias that the correction cannot see, as a share of the gain.
    extrapolation: float
    is_jackknife: bool
    ridge: float  # of the correction's weights, in rows
    least_score: float = 0.0  # a correction of fewer standard errors is dropped


# Without the first, the yardstick's coverage is 90%. Without the second, 10 of 15 intervals hold on
# the rebates of `benchmarks targets`. The ridge hardly changes the errors. At 1000, intervals are
# a tenth narrower, but only 33 of 36 hold on strain, against all.
CHAINS = Trust(0.4, 0.05, False, 300.0)
# Nearly exact steps leave little noise to cover a bias, so the folds count as in a full jackknife.
KERNELS = Trust(0.75**0.5, 0.08, True, 1000.0)
# Where steps are predicted exactly, the residuals are a few endings at the edge of the logs. They
# say nothing of a policy that stays away from there, so only a sure correction counts.
EXACT_KERNELS = KERNELS._replace(least_score=3.0)
# Those shares are for USUAL_ROWS. They fall at the rate of a smoother's bias for a function with
# two derivatives.
USUAL_ROWS = 30_000
BIAS_RATE = 0.4
MOST_EXTRAPOLATION = 0.1
# A slow effect may be this much steeper or flatter beyond the logs. A convention: without it,
# misses fell on just those policies that it widens.
TREND = 0.5
